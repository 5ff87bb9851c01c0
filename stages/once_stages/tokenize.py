"""The real items' text → tokens."""

from once.steps.tokenize import tokenize_items
from once.workspace.paths import Workspace


def main(workspace: Workspace) -> None:
    tokenize_items(workspace)
