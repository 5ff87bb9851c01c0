"""Lay out and commit a workspace, ready for `dvc repro`."""

from argparse import ArgumentParser
from pathlib import Path


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="DIR")


def run(*, folder: Path) -> None:
    from once.workspace.repository import create

    create(folder)
    print(f"Ready. Edit {folder / 'params.yaml'} if you like, and run `dvc repro` there.")
