"""The augmentation stages' raw replies → the append-only folder that `dvc push` carries."""

from once.genre.exports import add_replies, read_replies
from once.genre.journal import open_journal
from once.genre.shared import restore_missing
from once.layout import DATA, REPLIES, TASKS


def main() -> None:
    REPLIES.mkdir(parents=True, exist_ok=True)
    restore_missing(REPLIES, ["replies"])
    exported = add_replies(REPLIES, read_replies(*(DATA / task for task in TASKS)))
    with open_journal() as journal:
        journal.add(exported.values())
