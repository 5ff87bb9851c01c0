"""Estimate the requests, tokens, dollars, disk and time for params.yaml. Spends and changes nothing."""

from argparse import ArgumentParser
from pathlib import Path


def add_arguments(parser: ArgumentParser) -> None:
    """It takes none."""


def run() -> None:
    from once.experiments.costs import estimate
    from once.workspace.paths import Workspace

    print(estimate(Workspace(Path())))
