"""Scratch workspaces, each with a ONCE_HOME of its own."""

import os
import sys
from pathlib import Path

import yaml

from benchmarks.measure import measure
from once.workspace import repository


def prepare(folder: Path, **params: object) -> Path:
    if not (folder / "dvc.yaml").exists():
        repository.create(folder)
    (folder / "params.yaml").write_text(yaml.safe_dump(params))
    return folder


def machine(folder: Path) -> dict[str, str]:
    """The environment of a process whose ONCE_HOME is in `folder`."""
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    return os.environ | {"ONCE_HOME": str(folder / "home"), "PATH": path}


def run(folder: Path, *arguments: str, **environment: str) -> tuple[float, float]:
    """Seconds and peak GiB of `python -m ARGUMENTS`."""
    return measure("-m", *arguments, cwd=folder, env=machine(folder) | environment)[:2]


def stage(folder: Path, name: str, **environment: str) -> tuple[float, float]:
    return run(folder, "once_stages", name, **environment)
