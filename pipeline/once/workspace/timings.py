"""How long each stage took when this machine first made its output.

Times are kept under ONCE_HOME, by all that the output depends on, so that they change no output's hash.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from once.storage.disk import read_json, write_text
from once.storage.hashing import digest
from once.storage.home import home
from once.workspace import graph
from once.workspace.paths import Workspace

UNTIMED = ("plan", "report")


def record(workspace: Workspace, stage: str, seconds: float) -> None:
    if stage not in UNTIMED and not (path := _file(stage, _planned(workspace))).exists():
        write_text(path, f"{seconds:.1f}")


def recall(plans: Mapping[str, Any] | Workspace) -> dict[str, float | None]:
    """Each stage's seconds, for these plan files or a workspace's. None if its output was made elsewhere."""
    if isinstance(plans, Workspace):
        plans = _planned(plans)
    files = {stage: _file(stage, plans) for stage in graph.parents() if stage not in UNTIMED}
    return {stage: float(path.read_text()) if path.exists() else None for stage, path in files.items()}


def _planned(workspace: Workspace) -> dict[str, Any]:
    return {path.stem: read_json(path) for path in workspace.folder("plan").glob("*.json")}


def _file(stage: str, plans: Mapping[str, Any]) -> Path:
    return home("timings") / digest(stage, [plans[name] for name in sorted(graph.lineage(stage))])
