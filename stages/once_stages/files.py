"""Where the stages' files are. Each stage writes to `data/STAGE`."""

import json
import shutil
from pathlib import Path
from typing import TypeVar

from once.config.base import Section
from once.disk import atomic

DATA = Path("data")
INGEST = DATA / "ingest"
REPLIES = DATA / "replies"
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
    return kind.model_validate(json.loads(plan_file(stage).read_bytes())["settings"])


def output(stage: str) -> Path:
    """The stage's folder, emptied: its old files are hard links into DVC's cache, never to be written to."""
    folder = DATA / stage
    if folder.exists():
        shutil.rmtree(folder)
    folder.mkdir(parents=True)
    return folder


def write_json(path: Path, content: object) -> None:
    with atomic(path) as scratch:
        scratch.write_text(json.dumps(content, indent=2, ensure_ascii=False) + "\n", "utf-8", newline="\n")
