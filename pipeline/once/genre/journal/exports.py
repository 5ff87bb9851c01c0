"""Replies as JSON Lines files that are named by their content, so that teammates' folders merge by union."""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path

from once.errors import OnceError
from once.genre.questions import Reply
from once.storage.formats import is_whole, require_version, write_named

PATTERN = "replies-*.jsonl"
VERSION = 1
HEADER = {"format": "once replies", "version": VERSION}


def write_replies(folder: Path, replies: Iterable[Reply]) -> None:
    """Add one file to `folder`, unless there is nothing to put in it."""
    if rows := [vars(reply) for reply in sorted(replies, key=lambda reply: reply.key)]:
        content = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in [HEADER, *rows]).encode()
        write_named(folder, PATTERN, content)


def add_replies(folder: Path, replies: Mapping[str, Reply]) -> dict[str, Reply]:
    """Write those that `folder` lacks, and return all that it then holds."""
    held = read_replies(folder)
    write_replies(folder, (reply for key, reply in replies.items() if key not in held))
    return {**replies, **held}


def reply_files(folder: Path) -> list[Path]:
    return sorted(folder.glob(PATTERN))


def read_replies(*folders: Path) -> dict[str, Reply]:
    """Where two files answer one request, the first by name wins, on every machine."""
    replies: dict[str, Reply] = {}
    for path in (path for folder in folders for path in reply_files(folder)):
        if not is_whole(path):
            raise OnceError(f"{path} is damaged: it does not match its name. Delete it and run `dvc pull`.")
        header, *rows = path.read_bytes().splitlines()
        require_version(json.loads(header)["version"], VERSION, path)
        for row in map(json.loads, rows):
            replies.setdefault(row["key"], Reply(**row))
    return replies
