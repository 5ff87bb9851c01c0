"""Content hashes, and seeds that do not depend on the order of execution."""

import hashlib
import json
from pathlib import Path


def digest(*parts: object) -> str:
    """SHA-256 of JSON values. The order of a mapping's keys counts."""
    return hashlib.sha256(json.dumps(parts, separators=(",", ":")).encode()).hexdigest()


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def derive_seed(*labels: object) -> int:
    """A 60-bit seed from a root seed and the labels of its use."""
    return int(digest(*labels)[:15], 16)
