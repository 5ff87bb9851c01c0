"""The work of the `replies` stage."""

from once.genre.journal.database import open_journal
from once.genre.journal.exports import add_replies, read_replies
from once.genre.journal.shared import restore_missing
from once.workspace.paths import TASKS, Workspace


def export_replies(workspace: Workspace) -> None:
    """Add the GENRE stages' replies to `data/replies`, beside all that the team has ever exported there."""
    folder = workspace.folder("replies")
    folder.mkdir(parents=True, exist_ok=True)
    restore_missing(workspace, folder, ["replies"])
    exported = add_replies(folder, read_replies(*map(workspace.folder, TASKS)))
    with open_journal() as journal:
        journal.add(exported.values())
