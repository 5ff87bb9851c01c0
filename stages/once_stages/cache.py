"""The real items' tokens → the frozen layers' states."""

from once.steps.cache import cache_states
from once.workspace.paths import Workspace


def main(workspace: Workspace) -> None:
    cache_states(workspace, "cache")
