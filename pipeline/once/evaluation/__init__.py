"""Scoring, metrics and baselines."""
