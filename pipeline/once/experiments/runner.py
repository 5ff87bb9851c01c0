"""Run a grid's cells as DVC experiments, and read their results from DVC's cache."""

import io
import json
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import polars as pl
import yaml

from once.config.fingerprint import SourceCode, targets_in
from once.config.params import resolve
from once.config.settings import Settings
from once.errors import OnceError
from once.experiments.clone import Clone, git_line
from once.experiments.current_tables import ingested_key
from once.experiments.grids import Cell
from once.genre.journal.exports import add_replies, read_replies
from once.genre.ledger import grid_ledger
from once.report.evaluations import is_log
from once.steps.planning import plan_files
from once.storage import pins
from once.storage.disk import read_json, write_text
from once.storage.hashing import digest
from once.storage.home import exclusive
from once.workspace import timings
from once.workspace.dvc_internals import ObjectStore, locked_files, open_store
from once.workspace.paths import Workspace
from once.workspace.repository import dvc, git

StageKeys = dict[str, dict[str, Any]]  # the content of each stage's plan file


@dataclass(frozen=True)
class Result:
    """What one cell of a grid measured."""

    cell: Cell
    experiment: str  # its name in DVC
    summary: dict[str, Any]  # the report stage's summary.json
    impressions: pl.DataFrame  # each seed's metrics for each test impression
    cases: pl.DataFrame  # what cells are compared on: the same, or for a log each test case's top-k metrics
    seconds: dict[str, float | None]  # by stage
    validation_cases: pl.DataFrame | None = None  # for a log, each validation case's top-k metrics
    baseline_ranks: pl.DataFrame | None = None  # for a log, each baseline's `Ranks` in every test case

    @property
    def usd(self) -> float:
        """What the cell's replies first cost."""
        return sum(audit["usd"] for audit in self.summary["audits"].values())


class ExperimentRunner:
    """Runs cells one at a time in a clone of the workspace, and finds the results of those that have run."""

    def __init__(self, workspace: Workspace, store: ObjectStore, variables: Mapping[str, str]) -> None:
        self._workspace = workspace
        self._store = store
        self._variables = {**variables, "DVC_ROOT": str(workspace.root.resolve())}
        self._clone = Clone(workspace)
        self._ingested: object = None  # the key of the tables that are in the clone
        self._planned: dict[str, tuple[Settings, StageKeys]] = {}  # by the hash of a cell's params

    def settings(self, cell: Cell) -> Settings:
        return self._plan(cell)[0]

    def finished(self, cell: Cell) -> Result | None:
        """The result of an experiment with the cell's settings, data and code, if its outputs are here."""
        keys = self._keys(cell)
        root = self._workspace.root
        pattern = f"refs/exps/*/*/*-{digest(keys)[:10]}"
        refs = git_line("for-each-ref", "--format=%(objectname) %(refname:lstrip=-1)", pattern, folder=root)
        for commit, name in map(str.split, refs.splitlines()):
            lock = git("show", f"{commit}:./dvc.lock", folder=root)
            with suppress(FileNotFoundError):
                return self._read_result(cell, name, lock, timings.recall(keys))
        return None

    def ingest(self, cell: Cell) -> Path:
        """The folder of the cell's tables: the workspace's own if they will do, which spares a run of DVC."""
        keys = self._keys(cell)
        if keys["ingest"] == self._own_tables:
            return self._workspace.folder("ingest")
        if keys["ingest"] != self._ingested:
            self._ingested = None
            self._repro(cell, keys, "ingest")
            self._ingested = keys["ingest"]
        return self._clone.workspace.folder("ingest")

    def run(self, cell: Cell) -> Result:
        keys = self._keys(cell)
        self._repro(cell, keys)
        if any(read_json(self._clone.workspace.plan_file(stage)) != key for stage, key in keys.items()):
            raise OnceError("Its code or raw files changed after the grid began.")
        slug = re.sub(r"[^a-z0-9]+", "-", cell.label.lower())[:50].strip("-") or "cell"
        self._clone.save_experiment(f"{slug}-{digest(keys)[:10]}", f"once ablate: {cell.label}")
        if plan_files(self.settings(cell), self._workspace.root) == keys and (result := self.finished(cell)):
            return result
        raise OnceError("Its code or raw files changed while it ran.")

    def close(self) -> None:
        """Hand the workspace the replies that the grid paid for, and remove the clone."""
        add_replies(self._workspace.folder("replies"), read_replies(self._clone.workspace.folder("replies")))
        self._clone.remove()

    @cached_property
    def _own_tables(self) -> object:
        return ingested_key(self._workspace)

    def _keys(self, cell: Cell) -> StageKeys:
        return self._plan(cell)[1]

    def _plan(self, cell: Cell) -> tuple[Settings, StageKeys]:
        if (name := digest(cell.params)) not in self._planned:
            settings = resolve(cell.params, self._workspace.root)
            self._planned[name] = settings, plan_files(settings, self._workspace.root)
        return self._planned[name]

    def _repro(self, cell: Cell, keys: StageKeys, *stages: str) -> None:
        root = self._workspace.root
        files = SourceCode(root).own_files(targets_in(keys))
        if (root / pins.FILE).exists():
            files.append(Path(pins.FILE))
        self._clone.prepare(files)
        clone = self._clone.workspace
        write_text(clone.params, yaml.safe_dump(cell.params, sort_keys=False, allow_unicode=True))
        if dvc("repro", *stages, folder=clone.root, **self._variables).returncode:
            raise OnceError("A stage failed. Its message is above.")

    def _read_result(self, cell: Cell, name: str, lock: bytes, seconds: dict[str, float | None]) -> Result:
        summary = json.load(self._open(lock, "report", "summary.json"))
        impressions = pl.read_parquet(self._open(lock, "evaluate", "impressions.parquet"))
        if not is_log(summary):
            return Result(cell, name, summary, impressions, impressions, seconds)
        ranks = pl.read_parquet(self._open(lock, "evaluate", "ranks.parquet"))
        test, validation = (ranks.filter(split=split) for split in ("test", "validation"))
        baselines = pl.read_parquet(self._open(lock, "baselines", "ranks.parquet"))
        return Result(cell, name, summary, impressions, test, seconds, validation, baselines)

    def _open(self, lock: bytes, stage: str, name: str) -> io.BytesIO:
        """A file of a stage's folder, as this dvc.lock records it."""
        content = self._store.read_from(locked_files(lock, stage)[f"data/{stage}"]["md5"], name)
        if content is None:
            raise FileNotFoundError(name)
        return io.BytesIO(content)


@contextmanager
def open_runner(workspace: Workspace, shared: Mapping[str, str] | None = None) -> Iterator[ExperimentRunner]:
    """A runner whose cells share one spending cap. A workspace runs one grid at a time.

    `shared` holds the variables of a cap that other runs have drawn on already.
    """
    with (
        exclusive(digest("ablate", str(workspace.root.resolve()))),
        open_store(workspace.root) as store,
        nullcontext(shared) if shared else grid_ledger() as variables,
    ):
        runner = ExperimentRunner(workspace, store, variables)
        try:
            yield runner
        finally:
            runner.close()
