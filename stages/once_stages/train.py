"""The log and the cached states → for each seed, the learnt weights, every item's vector and the curves."""

from once.steps.train import train
from once.workspace.paths import Workspace


def main(workspace: Workspace) -> None:
    train(workspace)
