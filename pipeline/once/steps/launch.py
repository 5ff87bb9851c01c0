"""Start a stage: in this process, or through ONCE_LAUNCHER in one process for each device."""

import logging
import shlex
import subprocess
import time
from contextlib import ExitStack
from importlib import import_module
from pathlib import Path

from once.errors import OnceError
from once.runtime.environment import LAUNCHER, collect_garbage_seldom, is_first_rank, tune_process
from once.workspace import timings
from once.workspace.paths import TASKS, Workspace

DISTRIBUTED = ("cache", "cache_synthetic", "train", "evaluate")


def launch(stage: str, *, as_rank: bool) -> None:
    """Run a stage in the current directory. `as_rank` marks a process that the launcher started."""
    collect_garbage_seldom()
    workspace = Workspace(Path())
    start = time.monotonic()
    logging.getLogger("once.runtime.device").setLevel(logging.DEBUG)  # a stage that computes names its device
    launcher = shlex.split(LAUNCHER.text() or "")
    if stage in (*DISTRIBUTED, *TASKS, "baselines"):
        tune_process()
    if as_rank:
        from once.runtime import distributed

        with distributed.joined():
            _run(stage, workspace)
        return
    if stage not in DISTRIBUTED or not launcher:
        _run(stage, workspace)
    elif subprocess.run([*launcher, "-m", "once_stages", stage, "--rank"], check=False).returncode:
        raise OnceError(
            f"A process of {stage} failed or was killed, which ended the others; its cause is above. "
            "Run the same command to go on from the last shard or checkpoint."
        )
    timings.record(workspace, stage, time.monotonic() - start)


def _run(stage: str, workspace: Workspace) -> None:
    with ExitStack() as stack:
        if stage == "train" and is_first_rank():
            from once.steps.live_curves import live_curves  # which loads DVC

            stack.enter_context(live_curves(workspace))
        import_module(f"once_stages.{stage}").main(workspace)
