"""A private git clone of the workspace, in which a grid's cells run.

It shares the workspace's DVC cache. So the workspace's files stay as they are, and params.yaml may be edited
while the grid runs.
"""

import os
import shutil
from collections.abc import Iterable
from pathlib import Path

from once.workspace.dvc_internals import share_cache
from once.workspace.paths import Workspace
from once.workspace.repository import git, identity

# What a run reads, and git may not track yet. A checkout of once itself has its code in the first two.
UNTRACKED = ("pipeline", "stages", "presets", "dvc.lock")


class Clone:
    """A clone of a workspace's repository at HEAD, with the workspace's uncommitted changes."""

    def __init__(self, origin: Workspace) -> None:
        self._origin = origin.root
        self._root = origin.root.resolve() / ".dvc/tmp/ablate"
        self._head = git_line("rev-parse", "HEAD", folder=origin.root)
        self._made = False
        # The workspace may be a subfolder of its repository.
        self.workspace = Workspace(self._root / git_line("rev-parse", "--show-prefix", folder=origin.root))

    def prepare(self, files: Iterable[Path]) -> None:
        """Make the clone, unless it is there, and copy any of these workspace files that it lacks."""
        if not self._made:
            self._make()
            self._made = True
        self._copy(path for path in files if not (self.workspace.root / path).exists())

    def save_experiment(self, name: str, message: str) -> None:
        """Give the workspace the commit and the ref that `dvc exp save` would make, without starting DVC."""
        git("add", "--all", folder=self._root)
        tree = git_line("write-tree", folder=self._root)
        commit = git_line("commit-tree", tree, "-p", self._head, "-m", message, folder=self._root)
        ref = f"refs/exps/{self._head[:2]}/{self._head[2:]}/{name}"
        git("push", "--force", "--no-verify", "origin", f"{commit}:{ref}", folder=self._root)

    def remove(self) -> None:
        shutil.rmtree(self._root, ignore_errors=True)

    def _make(self) -> None:
        self.remove()
        author = [
            part for key, value in identity(self._origin).items() for part in ("--config", f"{key}={value}")
        ]
        repository = git_line("rev-parse", "--show-toplevel", folder=self._origin)
        git("clone", "--shared", "--no-checkout", *author, repository, str(self._root))
        # Earlier experiments may list replies.
        git("fetch", "origin", "refs/exps/*:refs/exps/*", folder=self._root, check=False)
        git("checkout", "--detach", self._head, folder=self._root)
        if edits := git("diff-index", "--binary", "HEAD", folder=self._origin):
            git("apply", folder=self._root, text=edits)
        new = git_line("ls-files", "-z", "--others", "--exclude-standard", *UNTRACKED, folder=self._origin)
        self._copy(Path(name) for name in new.split("\0") if name)
        share_cache(self._origin, self.workspace.root)

    def _copy(self, files: Iterable[Path]) -> None:
        for path in files:
            (self.workspace.root / path).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(self._origin / path, self.workspace.root / path)


def git_line(*arguments: str, folder: Path) -> str:
    """What a git command prints, as text."""
    return os.fsdecode(git(*arguments, folder=folder)).strip()
