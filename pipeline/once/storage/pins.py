"""hub.lock: the commit that each hub model had when a workspace first used it."""

import re
from pathlib import Path

import yaml

from once.errors import OnceError
from once.storage.disk import write_text
from once.storage.hashing import digest
from once.storage.home import exclusive
from once.storage.locations import locate

FILE = "hub.lock"
HEADER = "# The commit that each hub model is held to. Commit this file. Delete a line to take the newest.\n"


def is_commit(revision: object) -> bool:
    return isinstance(revision, str) and bool(re.fullmatch(r"[0-9a-f]{40}", revision))


def lookup(name: str, revision: str | None) -> str | None:
    """The commit recorded for a model, or for its branch or tag."""
    key = _key(name, revision)
    return next((pins[key] for pins in map(_read, _files()) if key in pins), None)


def record(name: str, revision: str | None, commit: str) -> None:
    """Record a commit, unless one is recorded already."""
    key = _key(name, revision)
    for path in _files():
        with exclusive(digest(str(path)), quiet=True):
            if key not in (pins := _read(path)):
                write_text(path, HEADER + yaml.safe_dump(pins | {key: commit}))


def _key(name: str, revision: str | None) -> str:
    return f"{name}@{revision}" if revision else name


def _files() -> list[Path]:
    """An experiment runs in a copy of the workspace. It has a file of its own, and shares the user's."""
    return [Path(FILE).resolve(), locate(FILE).resolve()]


def _read(path: Path) -> dict[str, str]:
    if not path.exists():
        return {}
    try:
        pins = yaml.load(path.read_bytes(), yaml.BaseLoader) or {}
    except yaml.YAMLError:
        pins = None
    if not isinstance(pins, dict) or not all(map(is_commit, pins.values())):
        raise OnceError(
            f"{path} is damaged. Make each of its lines `owner/name: COMMIT`, with all 40 digits."
        )
    return pins
