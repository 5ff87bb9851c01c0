"""ONCE_HOME: what must outlive a stage's outputs, which DVC deletes before each run."""

import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import platformdirs
from filelock import FileLock, Timeout

from once.storage.disk import atomic
from once.storage.hashing import digest, file_digest


def home(folder: str) -> Path:
    root = Path(os.environ.get("ONCE_HOME") or platformdirs.user_data_dir("once")).expanduser()
    (root / folder).mkdir(parents=True, exist_ok=True)
    return root / folder


@contextmanager
def exclusive(key: str, *, quiet: bool = False) -> Iterator[None]:
    """Let one process at a time do the work that `key` names."""
    lock = FileLock(home("locks") / key)
    try:
        lock.acquire(blocking=quiet)
    except Timeout:
        print("Waiting for another run that is doing the same work.", file=sys.stderr)
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


def resume_folder(key: str) -> Path:
    return home("resume") / key


@contextmanager
def resume_point(key: str) -> Iterator[Path]:
    """A folder that survives a crash and is removed on success. `key` must cover every input."""
    with exclusive(key):
        folder = resume_folder(key)
        folder.mkdir(exist_ok=True)
        yield folder
        shutil.rmtree(folder)


def remembered_digest(path: Path) -> str:
    """A large file's content hash, computed again whenever the file may have changed."""
    stat = path.stat()
    memo = home("digests") / digest(str(path.resolve()), stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)
    if not memo.exists():
        with atomic(memo) as scratch:
            scratch.write_text(file_digest(path))
    return memo.read_text()
