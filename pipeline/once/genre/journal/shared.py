"""Find the exported replies that dvc.lock lists, in any commit or experiment, and the workspace lacks.

`dvc repro --pull` does not fetch a persistent output, and a merge keeps only one side's dvc.lock.
Without this, either would pay for replies again, and then export over the team's.
"""

import re
import tempfile
from collections.abc import Collection, Iterator
from fnmatch import fnmatch
from pathlib import Path

from once.errors import OnceError
from once.genre.journal.database import Journal
from once.genre.journal.exports import PATTERN, read_replies
from once.storage.disk import atomic
from once.workspace.dvc_internals import ObjectStore, open_store
from once.workspace.paths import TASKS, Workspace
from once.workspace.repository import git

# The GENRE stages' own folders hold their replies too, for when `replies` never ran.
LISTED = re.compile(rb"path: data/(replies|summarize|profile|generate|chain)\s+hash: md5\s+md5: (\w+\.dir)")


def restore_missing(workspace: Workspace, into: Path, stages: Collection[str]) -> None:
    """Copy the reply files of `stages` that the workspace lacks to `into`, from DVC's cache or a remote."""
    if not (listings := _listings(workspace, stages)):
        return
    with open_store(workspace.root, remotes=True) as store:
        for name, content in _fetch(store, listings, unless_in=[workspace.folder("replies"), into]):
            with atomic(into / name) as scratch:
                scratch.write_bytes(content)


def import_missing(journal: Journal, workspace: Workspace) -> bool:
    """Add the listed replies that the workspace lacks to the journal, and say whether there were any."""
    with tempfile.TemporaryDirectory() as scratch:
        restore_missing(workspace, Path(scratch), ["replies", *TASKS])
        replies = read_replies(Path(scratch))
    journal.add(replies.values())
    return bool(replies)


def _listings(workspace: Workspace, stages: Collection[str]) -> list[str]:
    """The hash of every version of those stages' folders that any dvc.lock has listed."""
    root = workspace.root
    if not (root / "dvc.yaml").exists():  # as under `once.fit`, which needs no git
        return []
    tips = ["--ignore-missing", "HEAD", "--glob=refs/exps"]
    commits = git("rev-list", "--full-history", *tips, "--", "dvc.lock", folder=root, check=False)
    names = commits.replace(b"\n", b":./dvc.lock\n")
    locks = git("cat-file", "--batch", text=names, folder=root, check=False)
    if (root / "dvc.lock").exists():
        locks += (root / "dvc.lock").read_bytes()
    return sorted({listing.decode() for stage, listing in LISTED.findall(locks) if stage.decode() in stages})


def _fetch(store: ObjectStore, listings: list[str], unless_in: list[Path]) -> Iterator[tuple[str, bytes]]:
    try:
        for listing in listings:
            for path, md5 in store.listing(listing).items():
                name = Path(path).name
                wanted = fnmatch(name, PATTERN) and not any((folder / name).exists() for folder in unless_in)
                if wanted and (content := store.read(md5)):
                    yield name, content
    except Exception as error:  # each kind of remote raises its own
        raise OnceError(
            f"dvc.lock lists replies that are not here, and a DVC remote that may hold them cannot be read "
            f"({type(error).__name__}: {error}). Fix the remote and run again, so as not to pay twice."
        ) from error
