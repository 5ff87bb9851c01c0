"""The generated items' text → tokens."""

from once.steps.tokenize import tokenize_generated_items
from once.workspace.paths import Workspace


def main(workspace: Workspace) -> None:
    tokenize_generated_items(workspace)
