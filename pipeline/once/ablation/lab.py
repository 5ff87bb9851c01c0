"""A private clone of the workspace, in which a grid's cells run as DVC experiments.

It shares the workspace's DVC cache and hands it each finished experiment. So the workspace's files are never
touched, and may be edited while the grid runs.
"""

import io
import json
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

from once import timings
from once.ablation.grids import Cell
from once.config.params import resolve
from once.config.planning import plan_files
from once.disk import write_text
from once.errors import OnceError
from once.hashing import digest
from once.home import exclusive
from once.layout import INGEST, LEDGER
from once.workspace import dvc, git, identity

CLONE = Path(".dvc/tmp/ablate")


@dataclass(frozen=True)
class Result:
    cell: Cell
    experiment: str
    summary: dict[str, Any]  # the report stage's
    impressions: pl.DataFrame  # the evaluate stage's
    seconds: dict[str, float | None]


class Lab:
    def __init__(self, repo: Any) -> None:
        self._repo, self._head = repo, git("rev-parse", "HEAD").decode().strip()
        self._ready, self._ingested = False, ""

    def finished(self, cell: Cell) -> Result | None:
        """An experiment on this commit with the cell's settings, data and code, if its outputs are here."""
        files = plan_files(resolve(cell.params))
        pattern = f"refs/exps/{self._head[:2]}/{self._head[2:]}/*-{digest(files)[:10]}"
        for line in (
            git("for-each-ref", "--format=%(objectname) %(refname:lstrip=-1)", pattern).decode().splitlines()
        ):
            commit, name = line.split()
            stages = yaml.load(git("show", f"{commit}:dvc.lock"), yaml.CSafeLoader)["stages"]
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
        return CLONE / INGEST

    def run(self, cell: Cell) -> Result:
        slug = re.sub(r"[^a-z0-9]+", "-", cell.label.lower())[:50].strip("-") or "cell"
        name = f"{slug}-{digest(plan_files(resolve(cell.params)))[:10]}"
        self._dvc(cell, "repro")
        # The commit and the ref that `dvc exp save` makes, in a hundredth of its time.
        git("add", "--all", folder=CLONE)
        tree = git("write-tree", folder=CLONE).decode().strip()
        commit = git("commit-tree", tree, "-p", self._head, "-m", f"once ablate: {cell.label}", folder=CLONE)
        ref = f"refs/exps/{self._head[:2]}/{self._head[2:]}/{name}"
        git("push", "--force", "--no-verify", "origin", f"{commit.decode().strip()}:{ref}", folder=CLONE)
        if result := self.finished(cell):
            return result
        raise OnceError("Its code or raw files changed while it ran.")

    def _dvc(self, cell: Cell, *arguments: str) -> None:
        if not self._ready:
            self._clone()
        write_text(CLONE / "params.yaml", yaml.safe_dump(cell.params, sort_keys=False, allow_unicode=True))
        ledger = str((CLONE / ".dvc/tmp/spent").resolve())
        if dvc(*arguments, folder=CLONE, DVC_ROOT=str(Path.cwd()), **{LEDGER: ledger}).returncode:
            raise OnceError("A stage failed. Its message is above.")

    def _clone(self) -> None:
        settings = [part for key, value in identity().items() for part in ("--config", f"{key}={value}")]
        git("clone", "--shared", "--no-checkout", *settings, ".", str(CLONE))
        git("checkout", "--detach", self._head, folder=CLONE)
        git("apply", "--allow-empty", folder=CLONE, text=git("diff-index", "--binary", "HEAD"))
        if Path("dvc.lock").exists():
            shutil.copyfile("dvc.lock", CLONE / "dvc.lock")
        with Repo(str(CLONE)) as clone, clone.config.edit("local") as config:
            config["remote"] = self._repo.config["remote"]
            config["cache"] = self._repo.config["cache"] | {"dir": self._repo.cache.local_cache_dir}
            config["core"] = self._repo.config["core"]
        with Repo(str(CLONE)) as clone, suppress(DvcException):  # what is not in the cache is made again
            clone.checkout(allow_missing=True)
        write_text(CLONE / ".dvc/tmp/spent", "0")
        self._ready = True

    def _read(self, stage: dict[str, Any], name: str) -> bytes:
        def stored(md5: str) -> bytes:
            return Path(self._repo.cache.local.oid_to_path(md5)).read_bytes()

        listing = next(out["md5"] for out in stage["outs"] if out["md5"].endswith(".dir"))
        return stored(next(entry["md5"] for entry in json.loads(stored(listing)) if entry["relpath"] == name))


@contextmanager
def open_lab() -> Iterator[Lab]:
    with exclusive(digest("ablate", str(Path.cwd()))), Repo() as repo:
        shutil.rmtree(CLONE, ignore_errors=True)
        try:
            yield Lab(repo)
        finally:
            shutil.rmtree(CLONE, ignore_errors=True)
