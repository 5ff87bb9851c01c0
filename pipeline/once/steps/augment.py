"""What the four GENRE stages share: items and users → their tasks' table, raw replies and audit."""

import logging
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field
from pathlib import Path

import polars as pl

from once.config.llm import Asked, ReleaseLLM, TaskPlan
from once.config.params import load_settings
from once.data import release_files
from once.data.files.download import identify, obtain
from once.errors import OnceError
from once.genre.asking import Asker
from once.genre.audit import audit, require_coverage
from once.genre.backends.choice import open_backend, take_turn
from once.genre.backends.release import answer_from_release
from once.genre.journal.database import open_journal
from once.genre.journal.exports import read_replies, write_replies
from once.genre.journal.shared import import_missing
from once.genre.ledger import find_ledger
from once.genre.questions import Outcome, Reply
from once.genre.tasks.jobs import Job, make_job
from once.genre.tasks.results import merge_results
from once.genre.tasks.wording import explain_wording, kept_job
from once.steps.preflight import preflight
from once.storage import hub
from once.storage.disk import write_json
from once.storage.locations import locate_model
from once.workspace.paths import TASKS, Workspace

logger = logging.getLogger(__name__)

INTERESTS = "interests.parquet"  # the built-in profiler's own table, so that no added task changes a prompt


@dataclass(frozen=True)
class _Answered:
    job: Job
    outcomes: list[Outcome] = field(default_factory=list)
    replies: list[Reply] = field(default_factory=list)
    notes: dict[str, object] = field(default_factory=dict)  # for the audit


def augment(workspace: Workspace, stage: str) -> None:
    """Run a stage's tasks as planned, and write `data/STAGE`. With none on, its table is empty."""
    plan = workspace.read_plan(stage, TaskPlan)
    items, users = (
        pl.read_parquet(workspace.folder("ingest") / f"{name}.parquet") for name in ("items", "users")
    )
    tables = []
    replies: list[Reply] = []
    audits = {}
    for task in (plan, *plan.added):
        done = _answer(workspace, task, items, users)
        require_coverage(task, done.outcomes)
        table = done.job.table(done.outcomes)
        tables.append(table)
        replies += done.replies
        audits[task.task] = audit(done.job, table, done.outcomes, done.replies, items) | done.notes
        if task.llm:
            counts = table.height, len(done.outcomes)
            logger.info("%s: %d of %d rows answered. See data/%s/audit.json.", task.task, *counts, stage)

    written = tables[1:] if plan.added and not plan.llm else tables
    with workspace.output(stage) as folder:
        merge_results(plan.file.into, written).write_parquet(folder / TASKS[stage])
        if stage == "profile":
            tables[0].write_parquet(folder / INTERESTS)
        write_replies(folder, {reply.key: reply for reply in replies}.values())
        write_json(folder / "audit.json", audits.pop(stage) | ({"added": audits} if audits else {}))


def _answer(workspace: Workspace, plan: TaskPlan, items: pl.DataFrame, users: pl.DataFrame) -> _Answered:
    if plan.llm is None:
        return _Answered(make_job(plan, items, users, None))
    llm = load_settings(workspace.params).llm
    plan.require_llm(llm)
    if llm.backend != "release":
        return _ask(workspace, plan, plan.pinned(llm), items, users)
    job = make_job(plan, items, users, None)
    if not job.questions:
        return _Answered(job)
    outcomes, lines = answer_from_release(job, _released_files(plan, llm), items, users)
    return _Answered(job, outcomes, notes={"lines": lines})


def _released_files(plan: TaskPlan, llm: ReleaseLLM) -> dict[str, Path]:
    names = release_files.file_names(plan.domain, plan.task, plan.count)
    files = release_files.find(llm.source, plan.domain, names)
    plan.require("files", identify(files))
    return obtain(files)


def _ask(
    workspace: Workspace, plan: TaskPlan, llm: Asked, items: pl.DataFrame, users: pl.DataFrame
) -> _Answered:
    chained = plan.file.stage == "chain"
    profiles = pl.read_parquet(workspace.folder("profile") / INTERESTS) if chained else None
    with open_journal() as journal, take_turn(plan, llm):
        exported = read_replies(workspace.folder("replies"))
        journal.add(exported.values())
        asker = Asker(llm, journal, plan.attempts, exported)
        job = kept_job(plan, llm, journal, items, users, profiles)
        outcomes, missing = asker.recall(job.questions)
        # A remote that cannot be read stops only a run that would pay.
        with suppress(OnceError) if llm.backend == "local" else nullcontext():
            if missing and import_missing(journal, workspace):
                asker.used.clear()
                job = kept_job(plan, llm, journal, items, users, profiles)
                outcomes, missing = asker.recall(job.questions)
        explain_wording(plan, job.plan)
        if missing:
            preflight(workspace, llm, journal, items, users)
            if llm.backend == "local":
                plan.require("revision", hub.pin(locate_model(llm.model), llm.revision)[0])
            with open_backend(job, asker, find_ledger(workspace)) as backend:
                outcomes = asker.ask(job.questions, backend, plan.max_failed)
        return _Answered(job, outcomes, [reply for _, reply in asker.used.values()])
