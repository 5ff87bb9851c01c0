"""UP→CG: invented items for each new user's history, written with their profile in view."""

from once.steps.augment import augment
from once.workspace.paths import Workspace


def main(workspace: Workspace) -> None:
    augment(workspace, "chain")
