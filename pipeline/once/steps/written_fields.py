"""Summaries, and the fields of added tasks, for items that come after training. No workspace is needed."""

import logging

import polars as pl

from once.config.llm import Summarizer
from once.data.schema import TEXT_FIELDS
from once.data.written import with_written_fields
from once.genre.asking import Asker
from once.genre.audit import require_coverage
from once.genre.backends.choice import open_backend, take_turn
from once.genre.estimate import TaskEstimate, estimate_tasks, require_cap
from once.genre.journal.database import open_journal
from once.genre.ledger import scratch_ledger
from once.genre.tasks.results import merge_results
from once.genre.tasks.wording import kept_job

logger = logging.getLogger(__name__)


def write_fields(
    summarizer: Summarizer, items: pl.DataFrame, *, command: str = "once update"
) -> pl.DataFrame:
    """`items` with the fields that the summarizer's tasks write, through the journal and under the cap.

    `items` has `item_id` and text fields. `command` is quoted in the advice on raising the cap.
    """
    items = items.with_columns(**{field: pl.lit("") for field in TEXT_FIELDS if field not in items})
    nobody = pl.DataFrame()
    tables = []
    with open_journal() as journal, scratch_ledger(command) as ledger:
        estimates = estimate_tasks([summarizer.plan], summarizer.llm, journal, items, nobody, set())
        total = sum(estimates.values(), TaskEstimate())
        batch = summarizer.llm.backend == "openai" and summarizer.llm.batch
        require_cap(total, batch=batch, command=command, llm=summarizer.llm)
        logger.info("The new items need %s replies: about $%.2f.", f"{total.requests:,}", total.usd)
        for plan in summarizer.plan.running:
            asker = Asker(plan.pinned(summarizer.llm), journal, plan.attempts)
            with take_turn(plan, asker.llm):
                job = kept_job(plan, asker.llm, journal, items, nobody, None)
                outcomes, missing = asker.recall(job.questions)
                if missing:
                    with open_backend(job, asker, ledger) as backend:
                        outcomes = asker.ask(job.questions, backend, plan.max_failed)
            require_coverage(plan, outcomes)
            tables.append(job.table(outcomes))
    return with_written_fields(items, merge_results("fields", tables))
