"""The back end that the settings choose. Each loads its libraries only once it has something to ask."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from once.config.llm import LocalLLM, OpenAILLM
from once.genre.asking import Backend
from once.genre.budget import Budget, price_of
from once.genre.journal.database import Journal
from once.genre.questions import Payload
from once.runtime.progress import progress
from once.storage import hub
from once.storage.locations import locate_model

if TYPE_CHECKING:
    from once.genre.backends.local import LocalModel


def local_backend(llm: LocalLLM, journal: Journal, label: str) -> Backend:
    @cache
    def model() -> "LocalModel":
        from once.genre.backends.local import LocalModel
        from once.runtime.device import Compute

        return LocalModel(hub.fetch(locate_model(llm.model), llm.revision), Compute.choose())

    def backend(requests: Mapping[str, Payload]) -> None:
        batches = model().answer(requests)
        with progress(label, len(requests), "replies") as bar:
            for replies in batches:
                journal.add(replies)
                bar.update(len(replies))

    return backend


@contextmanager
def openai_backend(llm: OpenAILLM, journal: Journal, label: str, ledger: Path) -> Iterator[Backend]:
    from once.genre.backends.batch import Batches, unfinished
    from once.genre.backends.online import Online

    budget = Budget.open(ledger, price_of(llm))
    online, before = Online(llm, journal, budget, label), budget.spent

    def backend(requests: Mapping[str, Payload]) -> None:
        if llm.batch or unfinished(journal, llm, requests):
            Batches(llm, journal, budget, requests).run(label, submit=llm.batch)
        if not llm.batch:
            answered = journal.get(requests)
            online({key: body for key, body in requests.items() if key not in answered})

    try:
        yield backend
    finally:
        budget.save()
        print(
            f"{label}: spent ${budget.spent - before:.4f}; this run, ${budget.spent:.4f} of ${budget.cap:g}."
        )
