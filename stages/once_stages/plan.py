"""params.yaml → one small file for each stage, with its settings and a fingerprint of its code."""

from once.steps.plan import plan
from once.workspace.paths import Workspace


def main(workspace: Workspace) -> None:
    plan(workspace)
