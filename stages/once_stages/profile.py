"""UP: each user's topics and regions."""

from once.steps.augment import run
from once.workspace.paths import Workspace


def main(workspace: Workspace) -> None:
    run("profile")
