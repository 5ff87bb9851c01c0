"""Replies as JSON Lines files that are named by their content, so that teammates' folders merge by union."""

import hashlib
import json
from collections.abc import Iterable
from pathlib import Path

from once.disk import atomic
from once.errors import OnceError
from once.genre.questions import Reply

PATTERN = "replies-*.jsonl"
HEADER = {"format": "once replies", "version": 1}


def write_replies(folder: Path, replies: Iterable[Reply]) -> None:
    """Add one file to `folder`, unless there is nothing to put in it."""
    if rows := [vars(reply) for reply in sorted(replies, key=lambda reply: reply.key)]:
        content = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in [HEADER, *rows]).encode()
        with atomic(folder / _name(content)) as scratch:
            scratch.write_bytes(content)


def reply_files(folder: Path) -> list[Path]:
    return sorted(folder.glob(PATTERN))


def read_replies(*folders: Path) -> dict[str, Reply]:
    """Where two files answer one request, the first by name wins, on every machine."""
    replies: dict[str, Reply] = {}
    for path in (path for folder in folders for path in reply_files(folder)):
        content = path.read_bytes()
        if _name(content) != path.name:
            raise OnceError(f"{path} is damaged: it does not match its name. Delete it and run `dvc pull`.")
        header, *rows = map(json.loads, content.splitlines())
        if header["version"] > HEADER["version"]:
            raise OnceError(f"{path} was written by a newer release of once. Upgrade to read it.")
        for row in rows:
            replies.setdefault(row["key"], Reply(**row))
    return replies


def _name(content: bytes) -> str:
    return f"replies-{hashlib.sha256(content).hexdigest()[:32]}.jsonl"
