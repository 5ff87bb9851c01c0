"""CS: a better title for each news item, or a description for any other."""

from once.steps.augment import run
from once.workspace.paths import Workspace


def main(workspace: Workspace) -> None:
    run("summarize")
