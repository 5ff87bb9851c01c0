"""CG: invented items for each new user's history."""

from once.steps.augment import run
from once.workspace.paths import Workspace


def main(workspace: Workspace) -> None:
    run("generate")
