"""CS: a better title for each news item, or a description for any other."""

from once.steps.augment import augment
from once.workspace.paths import Workspace


def main(workspace: Workspace) -> None:
    augment(workspace, "summarize")
