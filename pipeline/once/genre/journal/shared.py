"""Find the exported replies that dvc.lock lists, in any commit or experiment, and the workspace lacks.

`dvc repro --pull` does not fetch a persistent output, and a merge keeps only one side's dvc.lock.
Without this, either would pay for replies again, and then export over the team's.
"""

import json
import re
import tempfile
from collections.abc import Collection, Iterator
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

from once.errors import OnceError
from once.genre.journal.database import Journal
from once.genre.journal.exports import PATTERN, read_replies
from once.storage.disk import atomic
from once.workspace.paths import REPLIES, TASKS
from once.workspace.repository import git

# The GENRE stages' own folders hold their replies too, for when `replies` never ran.
LISTED = re.compile(rb"path: data/(replies|summarize|profile|generate|chain)\s+hash: md5\s+md5: (\w+\.dir)")


def restore_missing(into: Path, stages: Collection[str]) -> None:
    """Copy those of `stages` into `into`, from DVC's cache or any remote. What neither has is lost."""
    if not (listings := _listings(stages)):
        return
    from dvc.repo import Repo

    with Repo() as repo:
        for listing in listings:
            for entry in json.loads(_read(repo, listing) or "[]"):
                name = Path(entry["relpath"]).name
                wanted = fnmatch(name, PATTERN) and not any(
                    (folder / name).exists() for folder in (REPLIES, into)
                )
                if wanted and (content := _read(repo, entry["md5"])):
                    with atomic(into / name) as scratch:
                        scratch.write_bytes(content)


def import_missing(journal: Journal) -> bool:
    """Put them in the journal, and say whether there were any."""
    with tempfile.TemporaryDirectory() as scratch:
        restore_missing(Path(scratch), ["replies", *TASKS])
        replies = read_replies(Path(scratch))
    journal.add(replies.values())
    return bool(replies)


def _listings(stages: Collection[str]) -> list[str]:
    tips = ["--ignore-missing", "HEAD", "--glob=refs/exps"]
    commits = git("rev-list", "--full-history", *tips, "--", "dvc.lock", check=False)
    locks = git("cat-file", "--batch", text=commits.replace(b"\n", b":./dvc.lock\n"), check=False)
    if Path("dvc.lock").exists():
        locks += Path("dvc.lock").read_bytes()
    return sorted({listing.decode() for stage, listing in LISTED.findall(locks) if stage.decode() in stages})


def _read(repo: Any, md5: str) -> bytes | None:
    try:
        for store in _stores(repo):
            if store.exists(md5):
                return store.fs.read_bytes(store.oid_to_path(md5))
    except Exception as error:  # each kind of remote raises its own
        raise OnceError(
            f"dvc.lock lists replies that are not here, and a DVC remote that may hold them cannot be read "
            f"({type(error).__name__}: {error}). Fix the remote and run again, so as not to pay twice."
        ) from error
    return None


def _stores(repo: Any) -> Iterator[Any]:
    yield repo.cache.local
    for remote in repo.config["remote"]:
        yield repo.cloud.get_remote_odb(remote)
