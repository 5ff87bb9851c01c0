"""A private clone of the workspace, in which a grid's cells run as DVC experiments.

It shares the workspace's DVC cache and hands it each finished experiment. So the workspace's files stay as
they are, but for more replies, and may be edited while the grid runs.
"""

import io
import json
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl
import yaml
from dvc.exceptions import DvcException
from dvc.repo import Repo

from once.config.params import resolve
from once.errors import OnceError
from once.experiments.grids import Cell
from once.genre.journal.exports import add_replies, read_replies
from once.steps.planning import plan_files
from once.storage.disk import read_json, write_text
from once.storage.hashing import digest
from once.storage.home import exclusive
from once.workspace import timings
from once.workspace.paths import INGEST, LEDGER, REPLIES, plan_file
from once.workspace.repository import dvc, git, identity

CLONE, SPENT = Path(".dvc/tmp/ablate"), Path(".dvc/tmp/spent")


@dataclass(frozen=True)
class Result:
    cell: Cell
    experiment: str
    summary: dict[str, Any]  # the report stage's
    impressions: pl.DataFrame  # the evaluate stage's
    seconds: dict[str, float | None]


class ExperimentRunner:
    def __init__(self, repo: Any) -> None:
        self._repo, self._head = repo, _line("rev-parse", "HEAD")
        self._ready, self._ingested = False, ""
        self._folder = CLONE / _line("rev-parse", "--show-prefix")  # the workspace may be a subfolder

    def finished(self, cell: Cell) -> Result | None:
        """An experiment with the cell's settings, data and code, if its outputs are here."""
        files = plan_files(resolve(cell.params))
        pattern = f"refs/exps/*/*/*-{digest(files)[:10]}"
        for line in _line(
            "for-each-ref", "--format=%(objectname) %(refname:lstrip=-1)", pattern
        ).splitlines():
            commit, name = line.split()
            stages = yaml.load(git("show", f"{commit}:./dvc.lock"), yaml.CSafeLoader)["stages"]
            try:
                summary = json.loads(self._read(stages["report"], "summary.json"))
                impressions = pl.read_parquet(
                    io.BytesIO(self._read(stages["evaluate"], "impressions.parquet"))
                )
            except FileNotFoundError:
                continue
            return Result(cell, name, summary, impressions, timings.recall(files))
        return None

    def ingest(self, cell: Cell, plan: str) -> Path:
        """The folder of the cell's tables, which `plan` describes."""
        if plan != self._ingested:
            self._ingested = ""
            self._dvc(cell, "repro", "ingest")
            self._ingested = plan
        return self._folder / INGEST

    def run(self, cell: Cell) -> Result:
        slug = re.sub(r"[^a-z0-9]+", "-", cell.label.lower())[:50].strip("-") or "cell"
        files = plan_files(resolve(cell.params))
        self._dvc(cell, "repro")
        if any(read_json(self._folder / plan_file(stage)) != plan for stage, plan in files.items()):
            raise OnceError("Its code or raw files changed after the grid began.")
        # The commit and the ref that `dvc exp save` makes, without starting DVC again.
        git("add", "--all", folder=CLONE)
        tree = _line("write-tree", folder=CLONE)
        commit = _line(
            "commit-tree", tree, "-p", self._head, "-m", f"once ablate: {cell.label}", folder=CLONE
        )
        ref = f"refs/exps/{self._head[:2]}/{self._head[2:]}/{slug}-{digest(files)[:10]}"
        git("push", "--force", "--no-verify", "origin", f"{commit}:{ref}", folder=CLONE)
        if result := self.finished(cell):
            return result
        raise OnceError("Its code or raw files changed while it ran.")

    def hand_over_replies(self) -> None:
        """So that the workspace's next `dvc repro` and `dvc push` share what the grid paid for."""
        add_replies(REPLIES, read_replies(self._folder / REPLIES))

    def _dvc(self, cell: Cell, *arguments: str) -> None:
        if not self._ready:
            self._clone()
        folder = self._folder
        write_text(folder / "params.yaml", yaml.safe_dump(cell.params, sort_keys=False, allow_unicode=True))
        ledger = str((folder / SPENT).resolve())
        if dvc(*arguments, folder=folder, DVC_ROOT=str(Path.cwd()), **{LEDGER: ledger}).returncode:
            raise OnceError("A stage failed. Its message is above.")

    def _clone(self) -> None:
        """With the workspace's edits, any new code, and its lock file."""
        shutil.rmtree(CLONE, ignore_errors=True)
        settings = [part for key, value in identity().items() for part in ("--config", f"{key}={value}")]
        git(
            "clone", "--shared", "--no-checkout", *settings, _line("rev-parse", "--show-toplevel"), str(CLONE)
        )
        git("fetch", "origin", "refs/exps/*:refs/exps/*", folder=CLONE, check=False)  # they may list replies
        git("checkout", "--detach", self._head, folder=CLONE)
        if edits := git("diff-index", "--binary", "HEAD"):
            git("apply", folder=CLONE, text=edits)
        new = _line("ls-files", "-z", "--others", "--exclude-standard", "pipeline", "stages", "dvc.lock")
        for name in filter(None, new.split("\0")):
            (self._folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(name, self._folder / name)
        with Repo(str(self._folder)) as clone, clone.config.edit("local") as config:
            config["remote"] = self._repo.config["remote"]
            config["cache"] = self._repo.config["cache"] | {"dir": self._repo.cache.local_cache_dir}
            config["core"] = self._repo.config["core"]
        # What is not in the cache is made again.
        with Repo(str(self._folder)) as clone, suppress(DvcException):
            clone.checkout(allow_missing=True)
        write_text(self._folder / SPENT, "0")
        self._ready = True

    def _read(self, stage: dict[str, Any], name: str) -> bytes:
        def stored(md5: str) -> bytes:
            return Path(self._repo.cache.local.oid_to_path(md5)).read_bytes()

        listing = next(out["md5"] for out in stage["outs"] if out["md5"].endswith(".dir"))
        return stored(next(entry["md5"] for entry in json.loads(stored(listing)) if entry["relpath"] == name))


@contextmanager
def open_runner() -> Iterator[ExperimentRunner]:
    with exclusive(digest("ablate", str(Path.cwd()))), Repo() as repo:
        lab = ExperimentRunner(repo)
        try:
            yield lab
        finally:
            lab.hand_over_replies()
            shutil.rmtree(CLONE, ignore_errors=True)


def _line(*arguments: str, folder: Path = Path()) -> str:
    return os.fsdecode(git(*arguments, folder=folder)).strip()
