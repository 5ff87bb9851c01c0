"""CG: invented items for each new user's history."""

from once.steps.augment import augment
from once.workspace.paths import Workspace


def main(workspace: Workspace) -> None:
    augment(workspace, "generate")
