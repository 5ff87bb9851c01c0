"""Before a GENRE stage's first request: say what the whole run will take, and stop if that is too much."""

import polars as pl

from once.config.llm import Asked, TaskPlan
from once.genre.estimate import TaskEstimate, estimate_tasks, require_cap
from once.genre.journal.database import Journal
from once.steps.durations import duration, local_seconds
from once.steps.run import ledger
from once.workspace.paths import INGEST, TASKS, read_plan

LONG_SECONDS = 600


def preflight(llm: Asked, journal: Journal) -> None:
    if ledger().exists():  # an earlier stage of this run, or its grid, has done it
        return
    items, users = (pl.read_parquet(INGEST / f"{name}.parquet") for name in ("items", "users"))
    plans = {task: read_plan(task, TaskPlan) for task in TASKS}
    total = sum(estimate_tasks(plans, llm, journal, items, users, set()).values(), TaskEstimate())
    if llm.backend == "local":
        seconds = local_seconds(llm, total)
        advice = " Ctrl-C keeps those that are done. A GPU, llm: openai or augment: none would be quicker."
        needs = f"about {duration(seconds)} of the local model.{advice if seconds > LONG_SECONDS else ''}"
    else:
        require_cap(total, batch=llm.batch, command="dvc repro")
        needs = f"about ${total.usd:,.2f}."
    print(f"This run needs {total.requests:,} replies: {needs}", flush=True)
    ledger().write_text("0")
