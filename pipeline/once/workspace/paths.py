"""Where a workspace's files are. Each stage writes to `data/STAGE`."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from once.config.base import Section
from once.storage.disk import read_json

# Each GENRE stage, and its table.
TASKS = {
    "summarize": "summaries.parquet",
    "profile": "profiles.parquet",
    "generate": "items.parquet",
    "chain": "items.parquet",
}
Plan = TypeVar("Plan", bound=Section)


@dataclass(frozen=True)
class Workspace:
    """The paths of a folder with params.yaml, in which each stage writes to `data/STAGE`."""

    root: Path

    @property
    def params(self) -> Path:
        return self.root / "params.yaml"

    @property
    def metrics(self) -> Path:
        return self.root / "metrics.json"

    @property
    def data(self) -> Path:
        return self.root / "data"

    def folder(self, stage: str) -> Path:
        return self.data / stage

    def plan_file(self, stage: str) -> Path:
        return self.folder("plan") / f"{stage}.json"

    def read_plan(self, stage: str, kind: type[Plan]) -> Plan:
        return kind.model_validate(read_json(self.plan_file(stage))["settings"])

    @contextmanager
    def output(self, stage: str) -> Iterator[Path]:
        """An empty folder, which becomes the stage's only once it is whole.

        The old files are hard links into DVC's cache, never to be written to.
        """
        folder = self.folder(stage)
        scratch = self.data / f".{stage}.partial"
        shutil.rmtree(scratch, ignore_errors=True)
        scratch.mkdir(parents=True)
        try:
            yield scratch
            if folder.exists():
                shutil.rmtree(folder)
            scratch.rename(folder)
        finally:
            shutil.rmtree(scratch, ignore_errors=True)
