"""Where replies come from: a local model, an OpenAI-compatible endpoint or the authors' release."""
