"""Estimate the requests, tokens, dollars, disk and time for params.yaml. Spends nothing."""

from argparse import ArgumentParser


def add_arguments(parser: ArgumentParser) -> None:
    """It takes none."""


def run() -> None:
    from once.experiments.costs import estimate

    print(estimate())
