"""The augmentation stages' raw replies → the append-only folder that `dvc push` carries."""

from once.genre.journal.database import open_journal
from once.genre.journal.exports import add_replies, read_replies
from once.genre.journal.shared import restore_missing
from once.workspace.paths import DATA, REPLIES, TASKS, Workspace


def main(workspace: Workspace) -> None:
    REPLIES.mkdir(parents=True, exist_ok=True)
    restore_missing(REPLIES, ["replies"])
    exported = add_replies(REPLIES, read_replies(*(DATA / task for task in TASKS)))
    with open_journal() as journal:
        journal.add(exported.values())
