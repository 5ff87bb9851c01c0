"""The journal on a network file system, where SQLite has no shared memory."""

import shutil
import sqlite3
from contextlib import closing

from once.genre.journal.database import SCHEMA, open_journal
from once.genre.questions import Reply
from once.storage.home import home

REPLY = Reply("key", "text", "stop", 12, 3, 0.25)


def without_shared_memory(monkeypatch):
    """SQLite's `unix-dotfile` file system has none, so it cannot open a database in WAL mode as usual."""
    connect = sqlite3.connect
    monkeypatch.setattr(
        sqlite3,
        "connect",
        lambda path, **more: connect(f"{path.as_uri()}?vfs=unix-dotfile", uri=True, **more),
    )


def test_a_new_journal_has_no_write_ahead_log():
    with open_journal() as journal:
        journal.add([REPLY])
        assert [path.name for path in home("replies").iterdir()] == ["journal.sqlite"]


def test_a_released_journal_opens_whole_with_the_log_that_a_kill_left(tmp_path, monkeypatch):
    with closing(sqlite3.connect(tmp_path / "journal.sqlite")) as released:
        released.executescript(f"PRAGMA journal_mode = WAL; {SCHEMA}")
        released.execute("INSERT INTO replies VALUES (?, ?, ?, ?, ?, ?)", list(vars(REPLY).values()))
        released.commit()
        for path in tmp_path.glob("journal.sqlite*"):  # the reply is only in the log so far
            shutil.copy(path, home("replies"))
    without_shared_memory(monkeypatch)
    for _ in range(2):
        with open_journal() as journal:
            assert journal.get(["key"]) == {"key": REPLY}
    assert not (home("replies") / "journal.sqlite-wal").exists()
