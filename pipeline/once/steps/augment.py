"""What the four GENRE stages share: items and users → one task's table, raw replies and audit."""

from contextlib import nullcontext, suppress

import polars as pl

from once.config.llm import LocalLLM, OpenAILLM, TaskPlan
from once.data import release_files
from once.data.files.download import obtain
from once.errors import OnceError
from once.genre.asking import Asker
from once.genre.audit import audit, require_coverage
from once.genre.backends.choice import local_backend, openai_backend
from once.genre.backends.release import answer_from_release
from once.genre.journal.database import open_journal
from once.genre.journal.exports import read_replies, write_replies
from once.genre.journal.shared import import_missing
from once.genre.questions import Outcome, Reply
from once.genre.tasks.jobs import Job, make_job
from once.steps.preflight import preflight
from once.steps.run import ledger, planned_settings
from once.storage.disk import write_json
from once.storage.hashing import digest
from once.storage.home import exclusive
from once.workspace.paths import DATA, INGEST, REPLIES, TASKS, output, read_plan


def run(task: str) -> None:
    plan = read_plan(task, TaskPlan)
    items, users = (pl.read_parquet(INGEST / f"{name}.parquet") for name in ("items", "users"))
    chained = task == "chain" and plan.llm is not None and plan.llm["backend"] != "release"
    profiles = pl.read_parquet(DATA / "profile" / TASKS["profile"]) if chained else None
    job = make_job(plan, items, users, profiles)
    outcomes: list[Outcome] = []
    replies: list[Reply] = []
    extra = {}
    if job.questions:
        llm = planned_settings(task).llm
        if llm.backend == "release":
            names = release_files.file_names(plan.domain, task, plan.count)
            files = obtain(release_files.find(llm.source, plan.domain, names))
            outcomes, extra["lines"] = answer_from_release(job, files, items, users)
        else:
            outcomes, replies = _ask(job, plan, plan.pinned(llm))
    require_coverage(task, outcomes, plan.max_failed)

    table = job.table(outcomes)
    report = audit(job, table, outcomes, replies, items) | extra
    with output(task) as folder:
        table.write_parquet(folder / TASKS[task])
        write_replies(folder, replies)
        write_json(folder / "audit.json", report)
    if outcomes:
        print(f"{task}: {report['answered']} of {report['rows']} rows answered. See data/{task}/audit.json.")


def _ask(job: Job, plan: TaskPlan, llm: LocalLLM | OpenAILLM) -> tuple[list[Outcome], list[Reply]]:
    # Runs that could send the same requests take turns, and the second finds the first's replies.
    model = llm.revision if llm.backend == "local" else [llm.provider, llm.model]
    with open_journal() as journal, exclusive(digest(model, job.questions[0].task.instruction)):
        exported = read_replies(REPLIES)
        journal.add(exported.values())
        asker = Asker(llm, journal, plan.attempts, exported)
        outcomes, missing = asker.recall(job.questions)
        # A remote that cannot be read stops only a run that would pay.
        with suppress(OnceError) if llm.backend == "local" else nullcontext():
            if missing and import_missing(journal):
                outcomes, missing = asker.recall(job.questions)
        if missing:
            preflight(llm, journal)
            with (
                nullcontext(local_backend(llm, journal, plan.task))
                if llm.backend == "local"
                else openai_backend(llm, journal, plan.task, ledger())
            ) as backend:
                outcomes = asker.ask(job.questions, backend, plan.max_failed)
        return outcomes, list(asker.used.values())
