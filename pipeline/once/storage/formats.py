"""What every stored format has: a version, and for files that are named by their content, that name."""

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
    """The content's hash takes the place of the pattern's star."""
    with atomic(folder / pattern.replace("*", hashlib.sha256(content).hexdigest()[:DIGITS])) as scratch:
        scratch.write_bytes(content)


def is_whole(path: Path) -> bool:
    return path.stem.endswith(file_digest(path)[:DIGITS])
