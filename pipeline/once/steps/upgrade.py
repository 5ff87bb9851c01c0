"""`once upgrade`: update a workspace's laid-out files, and keep what its last run paid for reusable."""

import json
from typing import Any

from once.storage import pins
from once.storage.disk import write_text
from once.workspace.dvc_internals import locked_files, open_store
from once.workspace.paths import TASKS, Workspace
from once.workspace.repository import require_workspace
from once.workspace.upgrade import upgraded_files


def upgrade(workspace: Workspace) -> list[str]:
    """Upgrade the workspace in the current directory, and return the names of the files that changed."""
    require_workspace()
    if not (files := upgraded_files(workspace)):
        return []
    pin_last_models(workspace)
    for name, text in files.items():
        write_text(workspace.root / name, text)
    return list(files)


def pin_last_models(workspace: Workspace) -> None:
    """Start hub.lock with the commits that made the last run's cache and replies, wherever the hub is now."""
    if (workspace.root / pins.FILE).exists() or not (plans := _last_plans(workspace)):
        return
    asked = plans["report"]["settings"]
    used = [(asked["encoder"], plans["tokenize"])]
    used += [(asked["llm"], plans[task]["llm"]) for task in TASKS if plans[task]["llm"]]
    for model, plan in used:
        if pins.is_commit(plan.get("revision")) and not pins.is_commit(model["revision"]):
            pins.record(model["model"], model["revision"], plan["revision"])


def _last_plans(workspace: Workspace) -> dict[str, Any]:
    """Each stage's settings in the last run. They come from DVC's cache, as DVC deletes data/plan first."""
    lock = workspace.root / "dvc.lock"
    if not lock.exists() or not (folder := locked_files(lock.read_bytes(), "plan").get("data/plan")):
        return {}
    with open_store(workspace.root) as store:
        files = {name: store.read(md5) for name, md5 in store.listing(folder["md5"]).items()}
    if None in files.values():
        return {}
    return {name.removesuffix(".json"): json.loads(file)["settings"] for name, file in files.items() if file}
