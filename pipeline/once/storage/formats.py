"""Checks on stored formats: their version, and the content hash that some files have in their name."""

import hashlib
from pathlib import Path

from once.errors import OnceError
from once.storage.disk import atomic
from once.storage.hashing import file_digest

DIGITS = 32


def require_version(found: int, known: int, path: Path) -> None:
    if found > known:
        raise OnceError(
            f"{path} was written by a newer release of once (format {found}; this one reads up to {known}). "
            "Upgrade to read it."
        )


def write_named(folder: Path, pattern: str, content: bytes | memoryview) -> None:
    """Write a file whose name is `pattern`, with the content's hash in place of the `*`."""
    with atomic(folder / pattern.replace("*", hashlib.sha256(content).hexdigest()[:DIGITS])) as scratch:
        scratch.write_bytes(content)


def is_whole(path: Path) -> bool:
    """Whether a file from `write_named` still has the hash in its name."""
    return path.stem.endswith(file_digest(path)[:DIGITS])
