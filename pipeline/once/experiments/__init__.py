"""Grids of experiments: their cells, costs, runs and statistics."""
