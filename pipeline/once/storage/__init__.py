"""Atomic files, hashes, ONCE_HOME, pretrained models and the versions of stored formats."""
