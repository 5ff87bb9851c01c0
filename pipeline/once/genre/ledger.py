"""The ledger: a file that holds what a run, a grid or a queue of experiments has spent against its cap."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from once.runtime import environment
from once.storage.disk import write_text
from once.storage.hashing import digest
from once.storage.home import home
from once.workspace.paths import Workspace


@dataclass(frozen=True)
class Ledger:
    """Dollars that count against one cap. A write is on disk when it returns, so a kill loses none."""

    path: Path
    queued: bool = False  # whether the experiments of a DVC queue share it
    command: str = "dvc repro"  # what goes on with the work

    def read(self) -> float:
        return float(self.path.read_text()) if self.path.exists() else 0.0

    def write(self, usd: float) -> None:
        write_text(self.path, repr(usd))


def start_run(workspace: Workspace) -> None:
    """Begin a run of the pipeline with nothing spent. A grid's ledger and a queue's carry on."""
    run_ledger(workspace).path.unlink(missing_ok=True)


@contextmanager
def scratch_ledger(command: str) -> Iterator[Ledger]:
    """A ledger that lasts as long as one command."""
    path = _file(uuid.uuid4().hex)
    try:
        yield Ledger(path, command=command)
    finally:
        path.unlink(missing_ok=True)


@contextmanager
def grid_ledger() -> Iterator[dict[str, str]]:
    """Yield the environment variables under which several runs share one cap."""
    with scratch_ledger("once ablate") as ledger:
        yield {environment.GRID_LEDGER.name: str(ledger.path)}


def run_ledger(workspace: Workspace) -> Ledger:
    """The ledger of a run on its own. Its file exists once the run has been priced."""
    return Ledger(_file(str(workspace.root.resolve())))


def find_ledger(workspace: Workspace) -> Ledger:
    """The ledger of the grid or queue that this run belongs to, or else the run's own."""
    if path := environment.GRID_LEDGER.text():
        return Ledger(Path(path))
    # DVC runs a queued experiment in .dvc/tmp/exps/tmpXXXX, and one of `--temp` in exps/standalone.
    for checkout in (workspace.root.resolve(), *workspace.root.resolve().parents):
        if checkout.parts[-4:-1] == (".dvc", "tmp", "exps") and checkout.name != "standalone":
            # Each start of an idle queue spawns worker 1 anew, so its process id names that start.
            worker = checkout.parent / "celery" / "dvc-exp-worker-1.pid"
            return Ledger(_file(str(worker), worker.read_text() if worker.exists() else ""), queued=True)
    return run_ledger(workspace)


def _file(*identity: str) -> Path:
    return home("runs") / f"{digest(*identity)}.spent"
