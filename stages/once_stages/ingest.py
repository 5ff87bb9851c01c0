"""Raw files → items, users and their interactions, split, with the paper's Table 1."""

from once.steps.ingest import ingest
from once.workspace.paths import Workspace


def main(workspace: Workspace) -> None:
    ingest(workspace)
