"""The curves that `dvc plots` shows, written through DVCLive as each epoch ends."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from dvclive import Live  # type: ignore[attr-defined]

from once.training.listeners import listening
from once.workspace.paths import Workspace


@contextmanager
def live_curves(workspace: Workspace) -> Iterator[None]:
    """Log the training inside this block to `data/curves`, with a folder for each seed and phase."""
    with Live(str(workspace.folder("curves")), save_dvc_exp=False, dvcyaml=False) as live:

        def log(epoch: Mapping[str, Any]) -> None:
            live.step = epoch["epoch"]
            for name, value in epoch.items():
                if name not in ("phase", "seed", "epoch"):
                    live.log_metric(f"seed-{epoch['seed']}/{epoch['phase']}/{name}", value)
            live.next_step()

        with listening(log):
            yield
