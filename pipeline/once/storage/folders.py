"""Writing a whole folder, new or over an older one, so that no crash and no reader meets half of it.

Two folders cannot be swapped in one step on every file system, nor at all if one is a mounted volume. So a
folder is replaced from within: its new files are first complete in `.next`, and readers go there until all
have been put in their places.
"""

import glob
import os
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

from filelock import FileLock, Timeout

from once.storage.disk import publish, write_text

NEXT = ".next"
PARTIAL = ".partial"
LOCK = ".lock"
Result = TypeVar("Result")


@contextmanager
def new_folder(folder: Path) -> Iterator[Path]:
    """Yield an empty folder, which becomes `folder` once it is whole and on disk."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    prefix = f".{folder.name}{PARTIAL}-"
    for lock in folder.parent.glob(f"{glob.escape(prefix)}*/{LOCK}"):
        with suppress(Timeout), FileLock(lock, blocking=False):  # whose writer has crashed
            shutil.rmtree(lock.parent, ignore_errors=True)
    with (
        tempfile.TemporaryDirectory(prefix=prefix, dir=folder.parent) as scratch,
        FileLock(Path(scratch, LOCK)),
    ):
        write_text(Path(scratch, ".gitignore"), "*\n")  # in case a crash leaves this folder behind
        (work := Path(scratch, "new")).mkdir()
        yield work
        _sync(work)
        work.replace(folder)


@contextmanager
def replaced_folder(folder: Path, subfolders: Iterable[str]) -> Iterator[Path]:
    """Yield an empty folder, whose files replace those of `folder` all at once.

    Each of `subfolders` is replaced whole, or emptied. Anything else in `folder` stays.
    """
    with sole_writer(folder):
        (work := folder / PARTIAL).mkdir()
        try:
            yield work
            for name in subfolders:
                if (folder / name).exists():
                    (work / name).mkdir(exist_ok=True)
            _sync(work)
            work.rename(folder / NEXT)
        finally:
            _settle(folder)


@contextmanager
def sole_writer(folder: Path) -> Iterator[None]:
    """Wait for any other process that is replacing `folder`, and finish the work of one that crashed."""
    with FileLock(folder.resolve() / LOCK, is_singleton=True):
        _settle(folder)
        yield


def current(folder: Path) -> Path:
    """Where the newest whole set of `folder`'s files is."""
    return folder / NEXT if (folder / NEXT).exists() else folder


def read_whole(folder: Path, manifest: str, read: Callable[[Path], Result]) -> Result:
    """`read` the current files, and again if they were replaced meanwhile, which changes `manifest`."""
    while True:
        before = _manifests(folder, manifest)
        try:
            result = read(current(folder))
        except Exception:
            if _manifests(folder, manifest) == before:
                raise
        else:
            if _manifests(folder, manifest) == before:
                return result


def _manifests(folder: Path, name: str) -> dict[Path, bytes]:
    found = {}
    for path in (folder / NEXT / name, folder / name):
        with suppress(OSError):
            found[path] = path.read_bytes()
    return found


def _settle(folder: Path) -> None:
    """Put the files of `.next` in their places, and delete what an unfinished write left."""
    shutil.rmtree(folder / PARTIAL, ignore_errors=True)
    if not (ready := folder / NEXT).exists():
        return
    publish(ready, folder)
    for new in ready.iterdir():
        for old in folder.glob(f".[0-9]*.{new.name}"):  # the scratch name of a link
            old.unlink()
        for old in (folder / new.name).rglob("*"):
            if old.is_file() and not (ready / old.relative_to(folder)).exists():
                old.unlink()
    ready.rename(folder / PARTIAL)
    shutil.rmtree(folder / PARTIAL)


def _sync(folder: Path) -> None:
    for path in folder.rglob("*"):
        if path.is_file():
            with path.open("rb") as file:
                os.fsync(file.fileno())
