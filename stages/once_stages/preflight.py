"""Before a GENRE stage's first request: say what the whole run will take, and stop if that is too much."""

import os

import polars as pl

from once import hub
from once.config.plans import Asked, TaskPlan
from once.config.settings import LocalLLM
from once.dire.architecture import Architecture
from once.errors import OnceError
from once.estimate import TaskEstimate, duration, estimate_tasks, generating_seconds
from once.genre.budget import CAP, DEFAULT_CAP
from once.genre.journal import Journal
from once.paths import locate_model
from once_stages.files import INGEST, TASKS, read_plan
from once_stages.run import ledger

LONG_SECONDS = 600


def preflight(llm: Asked, journal: Journal) -> None:
    if ledger().exists():  # an earlier stage of this run has done it
        return
    estimates = remaining(llm, journal).values()
    requests, usd = sum(e.requests for e in estimates), sum(e.usd for e in estimates)
    if llm.backend == "local":
        seconds = local_seconds(llm, sum(e.local_tokens for e in estimates))
        advice = " Ctrl-C keeps those that are done. A GPU, llm: openai or augment: none would be quicker."
        needs = f"about {duration(seconds)} of the local model.{advice if seconds > LONG_SECONDS else ''}"
    elif usd > DEFAULT_CAP and not os.environ.get(CAP, "").strip():
        # A batch is submitted whole only if the most that it could cost fits under the cap.
        raise OnceError(
            f"This run needs {requests:,} requests for about ${usd:,.2f}, above the default cap of "
            f"${DEFAULT_CAP:g}. Nothing was sent. To go on, set a cap of your own: "
            f"{CAP}={(4 if llm.batch else 1.25) * usd:.2f} dvc repro"
        )
    else:
        needs = f"about ${usd:,.2f}."
    print(f"This run needs {requests:,} replies: {needs}", flush=True)
    ledger().write_text("0")


def remaining(llm: Asked, journal: Journal) -> dict[str, TaskEstimate]:
    items, users = (pl.read_parquet(INGEST / f"{name}.parquet") for name in ("items", "users"))
    return estimate_tasks({task: read_plan(task, TaskPlan) for task in TASKS}, llm, journal, items, users)


def local_seconds(llm: LocalLLM, tokens: int) -> float:
    return generating_seconds(tokens, Architecture.read(hub.pin(locate_model(llm.model), llm.revision)[1]))
