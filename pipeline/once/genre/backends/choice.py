"""The back end that the settings choose. Each loads its libraries only once it has something to ask."""

import logging
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext

from once.config.llm import Asked, LocalLLM, OpenAILLM, TaskPlan
from once.genre.asking import Asker, Backend
from once.genre.audit import allowed_failures
from once.genre.budget import Budget, price_of
from once.genre.journal.database import Journal
from once.genre.ledger import Ledger
from once.genre.questions import Payload, Reply
from once.genre.tasks.jobs import Job
from once.runtime.progress import progress
from once.storage import hub
from once.storage.hashing import digest
from once.storage.home import exclusive
from once.storage.locations import locate_model

logger = logging.getLogger(__name__)


def take_turn(plan: TaskPlan, llm: Asked) -> AbstractContextManager[object]:
    """Runs that could send the same requests take turns, and the second finds the first's replies."""
    model = llm.revision if llm.backend == "local" else [llm.provider, llm.model]
    return exclusive(digest(model, plan.worded.prompt))


def open_backend(job: Job, asker: Asker, ledger: Ledger) -> AbstractContextManager[Backend]:
    """The back end of the asker's LLM, for a job whose kept replies the asker has recalled."""
    llm = asker.llm
    label = job.plan.task
    if llm.backend == "local":
        return nullcontext(local_backend(llm, asker.journal, label))
    allowed = allowed_failures(len(job.questions), job.plan.max_failed)
    return openai_backend(llm, asker.journal, label, ledger, earlier=asker.used.values(), allowed=allowed)


def local_backend(llm: LocalLLM, journal: Journal, label: str) -> Backend:
    """Load the model, and return a back end that writes replies with it."""
    from once.genre.backends.local import LocalModel
    from once.runtime.device import Compute

    model = LocalModel(hub.fetch(locate_model(llm.model), llm.revision), Compute.choose())

    def backend(requests: Mapping[str, Payload]) -> None:
        with progress(label, len(requests), "replies") as bar:
            for replies in model.answer(requests):
                journal.add(replies)
                bar.update(len(replies))

    return backend


@contextmanager
def openai_backend(
    llm: OpenAILLM,
    journal: Journal,
    label: str,
    ledger: Ledger,
    *,
    earlier: Iterable[tuple[Payload, Reply]],
    allowed: int,
) -> Iterator[Backend]:
    """A back end that spends against `ledger`. Paid stages that share a ledger take turns.

    `earlier` is the task's requests that have replies already, and `allowed` how many rows may stay without.
    """
    from once.genre.backends.batch import BatchBackend
    from once.genre.backends.faults import RowFaults
    from once.genre.backends.online import OnlineBackend

    price = price_of(llm)
    with exclusive(digest(str(ledger.path))) if price.input or price.output else nullcontext():
        budget = Budget.open(ledger, llm)
        before = budget.committed
        faults = RowFaults(llm, answered=False, allowed=allowed)
        for body, reply in earlier:
            budget.observe(body, reply)
            faults.answered |= reply.finish != "length"
        batches = BatchBackend(llm, journal, budget, faults, label)
        online = OnlineBackend(llm, journal, budget, faults, label)

        def backend(requests: Mapping[str, Payload]) -> None:
            batches(requests)
            if not llm.batch:
                answered = journal.get(requests)
                online({key: body for key, body in requests.items() if key not in answered})

        try:
            yield backend
            faults.require_an_answer()
        finally:
            budget.save()
            total = budget.committed
            logger.info("%s: spent $%.4f; in all, $%.4f of $%g.", label, total - before, total, budget.cap)
