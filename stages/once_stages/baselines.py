"""The test split → the scores and ranks of recommenders that need no gradient."""

from once.steps.baselines import baselines
from once.workspace.paths import Workspace


def main(workspace: Workspace) -> None:
    baselines(workspace)
