"""Every raw reply that this machine has received, in one SQLite file under ONCE_HOME."""

import json
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from once.errors import OnceError
from once.genre.questions import Reply
from once.storage.formats import require_version
from once.storage.home import exclusive, home

VERSION = 1
LOCK_SECONDS = 120  # to wait for another process's transaction
SCHEMA = f"""
CREATE TABLE IF NOT EXISTS replies (
    key TEXT PRIMARY KEY, text TEXT, finish TEXT, input_tokens INTEGER, output_tokens INTEGER, usd REAL);
CREATE TABLE IF NOT EXISTS batches (tag TEXT PRIMARY KEY, provider TEXT, keys TEXT, created REAL, id TEXT);
PRAGMA user_version = {VERSION};
"""


@dataclass(frozen=True)
class OpenBatch:
    """A batch whose results are not collected yet. It is noted first, so that a crash cannot lose it."""

    tag: str
    provider: str
    keys: list[str]
    created: float
    id: str | None


class Journal:
    """Raw replies by their keys, and the batches that are still open. Each write is one transaction."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._db = connection

    def get(self, keys: Iterable[str]) -> dict[str, Reply]:
        query = "SELECT * FROM replies WHERE key IN (SELECT value FROM json_each(?))"
        return {row[0]: Reply(*row) for row in self._db.execute(query, [json.dumps(list(keys))])}

    def add(self, replies: Iterable[Reply]) -> None:
        """Store all of the replies or none. Where a key has a reply already, that one stays."""
        with self._db:
            rows = (tuple(vars(reply).values()) for reply in replies)
            self._db.executemany("INSERT OR IGNORE INTO replies VALUES (?, ?, ?, ?, ?, ?)", rows)

    def batches(self, provider: str) -> list[OpenBatch]:
        rows = self._db.execute("SELECT tag, keys, created, id FROM batches WHERE provider = ?", [provider])
        return [OpenBatch(tag, provider, json.loads(keys), created, id) for tag, keys, created, id in rows]

    def note_batch(self, batch: OpenBatch) -> None:
        with self._db:
            row = [batch.tag, batch.provider, json.dumps(batch.keys), batch.created, batch.id]
            self._db.execute("REPLACE INTO batches VALUES (?, ?, ?, ?, ?)", row)

    def forget_batch(self, batch: OpenBatch) -> None:
        with self._db:
            self._db.execute("DELETE FROM batches WHERE tag = ?", [batch.tag])


@contextmanager
def open_journal() -> Iterator[Journal]:
    path = home("replies") / "journal.sqlite"
    try:
        with exclusive("journal", quiet=True):
            _prepare(path)
        with closing(sqlite3.connect(path, timeout=LOCK_SECONDS)) as connection:
            yield Journal(connection)
    except sqlite3.Error as error:
        raise OnceError(f"The reply journal {path} cannot be used: {error}. It was left as it is.") from error


def _prepare(path: Path) -> None:
    """Create the journal, or take one out of WAL mode, whose shared memory a network file system lacks."""
    with closing(sqlite3.connect(path, timeout=LOCK_SECONDS)) as connection:
        # With an exclusive lock, SQLite reads a write-ahead log without shared memory.
        connection.execute("PRAGMA locking_mode = EXCLUSIVE")
        version = connection.execute("PRAGMA user_version").fetchone()[0]
        require_version(version, VERSION, path)
        connection.execute("PRAGMA journal_mode = DELETE")
        if version == 0:
            connection.executescript(SCHEMA)
