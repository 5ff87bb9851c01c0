"""What the four GENRE stages share: items and users → one task's table, raw replies and audit."""

import logging
from contextlib import AbstractContextManager, nullcontext, suppress
from pathlib import Path

import polars as pl

from once.config.llm import Asked, ReleaseLLM, TaskPlan
from once.config.params import load_settings
from once.data import release_files
from once.data.files.download import identify, obtain
from once.errors import OnceError
from once.genre.asking import Asker, Backend
from once.genre.audit import allowed_failures, audit, require_coverage
from once.genre.backends.choice import local_backend, openai_backend
from once.genre.backends.release import answer_from_release
from once.genre.journal.database import open_journal
from once.genre.journal.exports import read_replies, write_replies
from once.genre.journal.shared import import_missing
from once.genre.ledger import find_ledger
from once.genre.questions import Outcome, Reply
from once.genre.tasks.jobs import Job, make_job
from once.steps.preflight import preflight
from once.storage import hub
from once.storage.disk import write_json
from once.storage.hashing import digest
from once.storage.home import exclusive
from once.storage.locations import locate_model
from once.workspace.paths import TASKS, Workspace

logger = logging.getLogger(__name__)


def augment(workspace: Workspace, task: str) -> None:
    """Run one GENRE task as planned, and write `data/TASK`. A task that is off writes an empty table."""
    plan = workspace.read_plan(task, TaskPlan)
    items, users = (
        pl.read_parquet(workspace.folder("ingest") / f"{name}.parquet") for name in ("items", "users")
    )
    chained = task == "chain" and plan.backend not in (None, "release")
    profiles = pl.read_parquet(workspace.folder("profile") / TASKS["profile"]) if chained else None
    job = make_job(plan, items, users, profiles)
    outcomes: list[Outcome] = []
    replies: list[Reply] = []
    extra = {}
    if job.questions:
        llm = load_settings(workspace.params).llm
        _require_planned(plan, "backend", llm.backend)
        if llm.backend == "release":
            outcomes, extra["lines"] = answer_from_release(job, _released_files(plan, llm), items, users)
        else:
            if llm.backend == "openai":  # the price in params.yaml is that of its own model
                _require_planned(plan, "provider", llm.provider)
                _require_planned(plan, "model", llm.model)
            outcomes, replies = _ask(workspace, job, plan, plan.pinned(llm), items, users)
    require_coverage(plan, outcomes)

    table = job.table(outcomes)
    report = audit(job, table, outcomes, replies, items) | extra
    with workspace.output(task) as folder:
        table.write_parquet(folder / TASKS[task])
        write_replies(folder, replies)
        write_json(folder / "audit.json", report)
    if outcomes:
        logger.info(
            "%s: %d of %d rows answered. See data/%s/audit.json.", task, table.height, len(outcomes), task
        )


def _require_planned(plan: TaskPlan, name: str, found: object) -> None:
    if not plan.llm or plan.llm[name] != found:
        raise OnceError(
            f"The llm of params.yaml has changed since it was planned. Run `dvc repro {plan.task}`."
        )


def _released_files(plan: TaskPlan, llm: ReleaseLLM) -> dict[str, Path]:
    names = release_files.file_names(plan.domain, plan.task, plan.count)
    files = release_files.find(llm.source, plan.domain, names)
    _require_planned(plan, "files", identify(files))
    return obtain(files)


def _ask(
    workspace: Workspace, job: Job, plan: TaskPlan, llm: Asked, items: pl.DataFrame, users: pl.DataFrame
) -> tuple[list[Outcome], list[Reply]]:
    # Runs that could send the same requests take turns, and the second finds the first's replies.
    model = llm.revision if llm.backend == "local" else [llm.provider, llm.model]
    with open_journal() as journal, exclusive(digest(model, job.questions[0].task.instruction)):
        exported = read_replies(workspace.folder("replies"))
        journal.add(exported.values())
        asker = Asker(llm, journal, plan.attempts, exported)
        outcomes, missing = asker.recall(job.questions)
        # A remote that cannot be read stops only a run that would pay.
        with suppress(OnceError) if llm.backend == "local" else nullcontext():
            if missing and import_missing(journal, workspace):
                outcomes, missing = asker.recall(job.questions)
        if missing:
            preflight(workspace, llm, journal, items, users)
            with _open_backend(workspace, plan, asker, rows=len(outcomes)) as backend:
                outcomes = asker.ask(job.questions, backend, plan.max_failed)
        return outcomes, [reply for _, reply in asker.used.values()]


def _open_backend(
    workspace: Workspace, plan: TaskPlan, asker: Asker, *, rows: int
) -> AbstractContextManager[Backend]:
    llm = asker.llm
    if llm.backend == "local":
        _require_planned(plan, "revision", hub.pin(locate_model(llm.model), llm.revision)[0])
        return nullcontext(local_backend(llm, asker.journal, plan.task))
    allowed = allowed_failures(rows, plan.max_failed)
    ledger = find_ledger(workspace)
    return openai_backend(llm, asker.journal, plan.task, ledger, earlier=asker.used.values(), allowed=allowed)
