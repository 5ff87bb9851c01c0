"""Sampling, the training loop and its checkpoints."""
