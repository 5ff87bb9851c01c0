"""UP: each user's topics and regions."""

from once.steps.augment import augment
from once.workspace.paths import Workspace


def main(workspace: Workspace) -> None:
    augment(workspace, "profile")
