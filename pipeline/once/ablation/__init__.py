"""Grids of experiments: their cells, how they are run, and their statistics."""
