"""Trained models → metrics.json, and each case's scores and ranks."""

from once.steps.evaluate import evaluate
from once.workspace.paths import Workspace


def main(workspace: Workspace) -> None:
    evaluate(workspace)
