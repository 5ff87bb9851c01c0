"""Before a GENRE stage's first request: say what the whole run will take, and stop if that is too much."""

import logging

import polars as pl

from once.config.llm import Asked, TaskPlan
from once.genre.estimate import TaskEstimate, estimate_tasks, require_cap
from once.genre.journal.database import Journal
from once.genre.ledger import find_ledger, run_ledger
from once.runtime.environment import GRID_LEDGER
from once.steps.durations import duration, local_seconds
from once.workspace.paths import TASKS, Workspace

logger = logging.getLogger(__name__)

LONG_SECONDS = 600


def preflight(
    workspace: Workspace, llm: Asked, journal: Journal, items: pl.DataFrame, users: pl.DataFrame
) -> None:
    """Price the run, unless an earlier stage or the run's grid has."""
    own = run_ledger(workspace)
    if own.path.exists() or GRID_LEDGER.text():
        return
    plans = [workspace.read_plan(stage, TaskPlan) for stage in TASKS]
    total = sum(estimate_tasks(plans, llm, journal, items, users, set()).values(), TaskEstimate())
    if llm.backend == "local":
        seconds = local_seconds(llm, total)
        needs = f"about {duration(seconds)} of the local model."
        if seconds > LONG_SECONDS:
            needs += (
                " Ctrl-C keeps those that are done. A GPU, llm: openai or augment: none would be quicker."
            )
    else:
        require_cap(
            total, batch=llm.batch, command="dvc repro", llm=llm, queued=find_ledger(workspace).queued
        )
        needs = f"about ${total.usd:,.2f}."
    logger.info("This run needs %s replies: %s", f"{total.requests:,}", needs)
    own.write(0.0)
