"""Start a stage: in this process, or through ONCE_LAUNCHER in one process for each device."""

import shlex
import subprocess
import time
from importlib import import_module
from pathlib import Path

from once.errors import OnceError
from once.runtime.environment import LAUNCHER, tune_process
from once.workspace import timings
from once.workspace.paths import Workspace

SPREAD = ("cache", "cache_synthetic", "train", "evaluate")


def launch(stage: str, *, as_rank: bool) -> None:
    start = time.monotonic()
    launcher = shlex.split(LAUNCHER.text() or "")
    if stage in (*SPREAD, "baselines"):
        tune_process()
    if as_rank:
        from once.runtime import distributed

        with distributed.joined():
            import_module(f"once_stages.{stage}").main(Workspace(Path()))
        return
    if stage not in SPREAD or not launcher:
        import_module(f"once_stages.{stage}").main(Workspace(Path()))
    elif subprocess.run([*launcher, "-m", "once_stages", stage, "--rank"], check=False).returncode:
        raise OnceError(
            f"A process of {stage} failed or was killed, which ended the others; its cause is above. "
            "Run the same command to go on from the last shard or checkpoint."
        )
    timings.record(stage, time.monotonic() - start)
