"""The tables that some params give, without a run of the pipeline."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from once.config.settings import Settings
from once.steps.ingest import write_tables
from once.steps.planning import plan_files
from once.storage.disk import read_json
from once.workspace.dvc_internals import matches_lock
from once.workspace.paths import Workspace


@contextmanager
def ingested(workspace: Workspace, settings: Settings) -> Iterator[Path]:
    """A folder with the data set's tables: the workspace's own if they are current, else a scratch one."""
    if ingested_key(workspace) == plan_files(settings, workspace.root)["ingest"]:
        yield workspace.folder("ingest")
        return
    with tempfile.TemporaryDirectory() as scratch:
        write_tables(settings.dataset, Path(scratch))
        yield Path(scratch)


def ingested_key(workspace: Workspace) -> object:
    """The content of the plan file that data/ingest came from, or None if dvc.lock does not vouch for it."""
    plan = workspace.plan_file("ingest")
    return read_json(plan) if plan.exists() and matches_lock(workspace.root, "ingest") else None
