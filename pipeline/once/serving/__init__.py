"""Using a trained model: recommendations, similar items and the exported folder."""
