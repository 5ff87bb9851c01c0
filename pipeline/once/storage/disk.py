"""Writing files so that a crash never leaves half of one."""

import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from once.errors import OnceError


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a scratch path that becomes `path` only once it is whole and on disk."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{os.getpid()}.{path.name}")
    try:
        yield scratch
        with scratch.open("rb+") as file:
            os.fsync(file.fileno())
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with atomic(path) as scratch:
        scratch.write_bytes(text.encode())


def link(source: Path, target: Path) -> None:
    """Make `target` a hard link to `source`, or a copy where the two are on different disks."""
    scratch = target.with_name(f".{os.getpid()}.{target.name}")
    try:
        scratch.hardlink_to(source.resolve())
    except OSError:
        shutil.copyfile(source, scratch)
    scratch.replace(target)
    scratch.unlink(missing_ok=True)  # it remains if `target` was that file already


def publish(finished: Path, output: Path) -> None:
    """Give `output` the visible files of `finished`: as hard links where both are on one disk."""
    shutil.copytree(
        finished,
        output,
        copy_function=lambda source, target: link(Path(source), Path(target)),
        ignore=shutil.ignore_patterns(".*"),
        dirs_exist_ok=True,
    )


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise OnceError(f"{path} is damaged ({error}). Restore it, or make it again.") from error


def write_json(path: Path, content: object) -> None:
    write_text(path, json.dumps(content, indent=2, ensure_ascii=False) + "\n")
