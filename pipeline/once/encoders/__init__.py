"""Content encoders, which turn an item's text into a vector."""
