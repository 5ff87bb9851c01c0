"""Recommenders that need no gradient, which every result is set beside."""
