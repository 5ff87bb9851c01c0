"""Locations that params.yaml names."""

import os
from pathlib import Path


def locate(name: str) -> Path:
    """A relative path stays relative to the workspace when DVC runs an experiment in a copy elsewhere."""
    return Path(os.environ.get("DVC_ROOT", ".")) / Path(name).expanduser()


def locate_model(name: str) -> str:
    """A folder where there is one, else a hub id."""
    return str(locate(name)) if locate(name).is_dir() else name
