"""Where a workspace's files are. Each stage writes to `data/STAGE`."""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from once.config.base import Section
from once.disk import write_text
from once.errors import OnceError

DATA = Path("data")
INGEST = DATA / "ingest"
REPLIES = DATA / "replies"
LEDGER = "ONCE_GRID_LEDGER"  # the variable by which `once ablate` names the file of what it has spent
METRICS = Path("metrics.json")
# Each GENRE stage, and its table.
TASKS = {
    "summarize": "summaries.parquet",
    "profile": "profiles.parquet",
    "generate": "items.parquet",
    "chain": "items.parquet",
}
Plan = TypeVar("Plan", bound=Section)


def plan_file(stage: str) -> Path:
    return DATA / "plan" / f"{stage}.json"


def read_plan(stage: str, kind: type[Plan]) -> Plan:
    return kind.model_validate(read_json(plan_file(stage))["settings"])


@contextmanager
def output(stage: str) -> Iterator[Path]:
    """An empty folder, which becomes the stage's only once it is whole.

    The old files are hard links into DVC's cache, never to be written to.
    """
    folder, scratch = DATA / stage, DATA / f".{stage}.partial"
    shutil.rmtree(scratch, ignore_errors=True)
    scratch.mkdir(parents=True)
    try:
        yield scratch
        if folder.exists():
            shutil.rmtree(folder)
        scratch.rename(folder)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise OnceError(f"{path} is damaged ({error}). Restore it, or make it again.") from error


def write_json(path: Path, content: object) -> None:
    write_text(path, json.dumps(content, indent=2, ensure_ascii=False) + "\n")
