"""ONCE_HOME: what must outlive a stage's outputs, which DVC deletes before each run."""

import logging
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import platformdirs
from filelock import FileLock, Timeout

from once.runtime.environment import HOME
from once.storage.disk import atomic
from once.storage.hashing import digest, file_digest
from once.storage.locations import locate

logger = logging.getLogger(__name__)


class AbandonedError(Exception):
    """Ends work that nobody will go on with, and so removes its resume point."""


def home(folder: str) -> Path:
    """A folder under ONCE_HOME, which git ignores. A relative ONCE_HOME starts at the user's workspace."""
    root = locate(HOME.text() or platformdirs.user_data_dir("once")).absolute()
    (root / folder).mkdir(parents=True, exist_ok=True)
    _hide_from_git(root, folder)
    return root / folder


def _hide_from_git(root: Path, folder: str) -> None:
    """Name only our own folders, since ONCE_HOME may also hold the user's files."""
    rules = root / ".gitignore"
    rule = f"/{folder}/".encode()
    if not rules.exists():
        rule = b"/.gitignore\n" + rule
    elif rule in rules.read_bytes().splitlines():
        return
    with rules.open("ab") as file:
        file.write(b"\n" + rule + b"\n")


@contextmanager
def exclusive(key: str, *, quiet: bool = False) -> Iterator[None]:
    """Let one process at a time do the work that `key` names."""
    lock = FileLock(home("locks") / key)
    try:
        lock.acquire(blocking=quiet)
    except Timeout:
        logger.warning("Waiting for another run that is doing the same work.")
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
        try:
            yield folder
        except AbandonedError:
            shutil.rmtree(folder)
            raise
        shutil.rmtree(folder)


def remembered_digest(path: Path) -> str:
    """A large file's content hash, computed again whenever the file may have changed."""
    stat = path.stat()
    memo = home("digests") / digest(str(path.resolve()), stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)
    if not memo.exists():
        with atomic(memo) as scratch:
            scratch.write_text(file_digest(path))
    return memo.read_text()
