"""Ragged arrays and the renumbering of ids, on NumPy."""
