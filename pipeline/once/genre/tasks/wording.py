"""Keep a job in the words that its replies were bought in.

Two things change every prompt though the user reworded none: the noun of `domain: auto`, which follows the
name of the items file, and whether the items have columns of the user's own.
"""

import logging
from collections.abc import Iterator

import polars as pl

from once.config.llm import Asked, TaskPlan
from once.config.task_files import OWN_FIELDS
from once.genre.asking import Asker
from once.genre.journal.database import Journal
from once.genre.payloads import payload, reply_key
from once.genre.tasks.earlier import job_with_earlier_snapshots
from once.genre.tasks.jobs import Job, own_columns

logger = logging.getLogger(__name__)

TRIED_ROWS = 64
LEAST_SHARE = 0.25  # of the rows; fewer replies may be another catalogue's, with some of the same titles


def kept_job(
    plan: TaskPlan,
    llm: Asked,
    journal: Journal,
    items: pl.DataFrame,
    users: pl.DataFrame,
    profiles: pl.DataFrame | None,
) -> Job:
    """The planned job, or the same job in other words if the journal has more replies to that."""
    asker = Asker(llm, journal, plan.attempts)

    def answered(wording: TaskPlan) -> float:
        questions = job_with_earlier_snapshots(
            wording, asker, items, users, profiles, about=TRIED_ROWS
        ).questions
        keys = {reply_key(llm, payload(llm, each), sample=each.sample, attempt=0) for each in questions}
        share = len(journal.get(keys)) / max(len(keys), 1)
        return share if share >= LEAST_SHARE or wording is plan else 0.0

    others = list(_other_wordings(plan, items))
    kept = max([plan, *others], key=answered) if others else plan
    return job_with_earlier_snapshots(kept, asker, items, users, profiles)


def explain_wording(planned: TaskPlan, kept: TaskPlan) -> None:
    """Tell the user how a job differs from its plan, and how to ask as planned."""
    if kept.domain != planned.domain:
        logger.info(
            '%s: the kept replies say "%s", so the prompts still do. To ask again, set domain: %s.',
            planned.task,
            kept.domain,
            planned.domain,
        )
    if kept.file.given != planned.file.given:
        logger.info(
            "%s: the kept replies were written without your own fields, so the prompts still leave those "
            "out. To ask again, list them under `given` in a task file.",
            planned.task,
        )


def _other_wordings(plan: TaskPlan, items: pl.DataFrame) -> Iterator[TaskPlan]:
    files = [plan.file]
    standard = [name for name in plan.file.given_names if name != OWN_FIELDS]
    if standard and OWN_FIELDS in plan.file.given_names and own_columns(items):
        files.append(plan.file.model_copy(update={"given": standard}))
    for file in files:
        for noun in (plan.domain, *plan.other_nouns):
            if file is not plan.file or noun != plan.domain:
                yield plan.model_copy(update={"file": file, "domain": noun})
