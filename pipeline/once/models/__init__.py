"""Content encoders, history encoders and interaction modules."""
