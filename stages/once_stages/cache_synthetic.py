"""The generated items' tokens → the frozen layers' states."""

from once.workspace.paths import Workspace
from once_stages import cache


def main(workspace: Workspace) -> None:
    cache.main(workspace, "cache_synthetic", "tokenize_synthetic")
