"""The augmentation stages' raw replies → the append-only folder that `dvc push` carries."""

from once.genre.exports import read_replies, write_replies
from once.genre.journal import open_journal
from once.genre.shared import restore_missing
from once.layout import DATA, REPLIES, TASKS


def main() -> None:
    REPLIES.mkdir(parents=True, exist_ok=True)
    restore_missing(REPLIES, ["replies"])
    exported, used = read_replies(REPLIES), read_replies(*(DATA / task for task in TASKS))
    write_replies(REPLIES, (reply for key, reply in used.items() if key not in exported))
    with open_journal() as journal:
        journal.add((used | exported).values())
