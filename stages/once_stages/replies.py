"""The augmentation stages' raw replies → the append-only folder that `dvc push` carries."""

from once.steps.replies import export_replies
from once.workspace.paths import Workspace


def main(workspace: Workspace) -> None:
    export_replies(workspace)
