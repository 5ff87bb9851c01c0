"""Bring this workspace's dvc.yaml and other laid-out files up to the installed version."""

from argparse import ArgumentParser
from pathlib import Path


def add_arguments(parser: ArgumentParser) -> None:
    """It takes none."""


def run() -> None:
    from once.steps.upgrade import upgrade
    from once.workspace.paths import Workspace

    if changed := upgrade(Workspace(Path())):
        print(
            f"Upgraded {', '.join(changed)}. Review the changes with `git diff`, commit, and run `dvc repro`."
        )
    else:
        print("This workspace is up to date.")
