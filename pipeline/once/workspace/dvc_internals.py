"""All that once takes from DVC's private Python API and file formats, which may change with any release.

DVC is imported inside each function, since it takes a second to load.
"""

import hashlib
import json
import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import yaml


class ObjectStore:
    """The files that DVC keeps by MD5 hash: in a workspace's cache, and on its remotes if asked."""

    def __init__(self, repo: Any, *, remotes: bool) -> None:
        self._repo = repo
        self._remotes = list(repo.config["remote"]) if remotes else []

    def read(self, md5: str) -> bytes | None:
        """A file's content, or None if it is nowhere. A remote that cannot be read raises its own error."""
        for store in self._stores():
            if store.exists(md5):
                return store.fs.read_bytes(store.oid_to_path(md5))
        return None

    def listing(self, md5: str) -> dict[str, str]:
        """The hash of each file of a stored folder, by relative path. Empty if it is nowhere."""
        return {entry["relpath"]: entry["md5"] for entry in json.loads(self.read(md5) or "[]")}

    def read_from(self, folder_md5: str, name: str) -> bytes | None:
        """One file of a stored folder, or None."""
        md5 = self.listing(folder_md5).get(name)
        return self.read(md5) if md5 else None

    def _stores(self) -> Iterator[Any]:
        yield self._repo.cache.local
        for remote in self._remotes:
            yield self._repo.cloud.get_remote_odb(remote)


@contextmanager
def open_store(root: Path, *, remotes: bool = False) -> Iterator[ObjectStore]:
    from dvc.repo import Repo

    with Repo(str(root)) as repo:
        yield ObjectStore(repo, remotes=remotes)


def locked_files(lock: bytes, stage: str, kind: str = "outs") -> dict[str, dict[str, Any]]:
    """What a dvc.lock records of a stage's `outs` or `deps`, by path: `md5`, `size` and so on."""
    stages = (yaml.load(lock, yaml.CSafeLoader) or {}).get("stages", {})
    return {entry["path"]: entry for entry in stages.get(stage, {}).get(kind, [])}


def matches_lock(root: Path, stage: str) -> bool:
    """Whether a stage's inputs and outputs are those that dvc.lock records. Unlike DVC, it writes nothing."""
    if not (root / "dvc.lock").exists():
        return False
    lock = (root / "dvc.lock").read_bytes()
    files = locked_files(lock, stage, "deps") | locked_files(lock, stage, "outs")
    return bool(files) and all(_md5(root / path) == entry["md5"] for path, entry in files.items())


def _md5(path: Path) -> str:
    """DVC's hash of a file or a folder."""
    if path.is_file():
        with path.open("rb") as file:
            return hashlib.file_digest(file, "md5").hexdigest()
    files = {file.relative_to(path).as_posix(): file for file in path.rglob("*") if file.is_file()}
    listing = [{"md5": _md5(files[name]), "relpath": name} for name in sorted(files)]
    return f"{hashlib.md5(json.dumps(listing).encode()).hexdigest()}.dir"


def share_cache(root: Path, clone: Path) -> None:
    """Give a clone the workspace's cache, remotes and settings, and check out what that cache holds."""
    from dvc.exceptions import DvcException
    from dvc.repo import Repo

    with Repo(str(root)) as repo, Repo(str(clone)) as copy, copy.config.edit("local") as config:
        config["remote"] = repo.config["remote"]
        config["cache"] = repo.config["cache"] | {"dir": repo.cache.local_cache_dir}
        config["core"] = repo.config["core"]
    logging.getLogger("dvc_data.index.checkout").setLevel(logging.ERROR)  # it warns of each stage not yet run
    with Repo(str(clone)) as copy, suppress(DvcException):  # what is not in the cache is made again
        copy.checkout(allow_missing=True)
