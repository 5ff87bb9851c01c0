"""What the planned work will take in requests, tokens, dollars and arithmetic. Nothing here spends."""

from collections.abc import Iterable, Mapping
from dataclasses import astuple, dataclass
from operator import add

import polars as pl

from once.config.llm import Asked, TaskPlan
from once.errors import OnceError
from once.genre.asking import Asker
from once.genre.backends.local_batches import likely_steps
from once.genre.budget import (
    BYTES_PER_TOKEN,
    cap_usd,
    chosen_cap,
    cost,
    how_to_set_cap,
    likely_input_tokens,
    price_of,
)
from once.genre.journal.database import Journal
from once.genre.questions import Payload
from once.genre.tasks.wording import kept_job

TYPICAL_SHARE = 0.3  # of a task's `max_tokens`, that a reply takes
LIKELY_REASONING_TOKENS = 1000  # a guess, for a model that is asked to reason
TYPICAL_PROFILE = {"topics": ["first topic", "second topic", "third topic", "fourth topic"], "regions": []}


@dataclass(frozen=True)
class TaskEstimate:
    """The requests, tokens and dollars that a GENRE task still needs. Estimates can be added."""

    rows: int = 0
    requests: int = 0  # distinct ones that the journal lacks
    input_tokens: int = 0
    output_tokens: int = 0
    usd: float = 0.0
    local_tokens: int = 0  # that a local model computes: all but the shared prefix
    local_steps: float = 0.0  # a local model's forward passes

    def __add__(self, other: "TaskEstimate") -> "TaskEstimate":
        return TaskEstimate(*map(add, astuple(self), astuple(other)))


def require_cap(
    total: TaskEstimate, *, batch: bool, command: str, llm: Asked | None = None, queued: bool = False
) -> None:
    """Work that would pass the default cap does not start until the user has set one."""
    cap = cap_usd(llm, queued=queued)
    if total.usd > cap and chosen_cap(llm) is None:
        # A batch is submitted whole only if the most that it could cost fits under the cap.
        enough = (4 if batch else 1.25) * total.usd + 0.005
        raise OnceError(
            f"This run needs {total.requests:,} requests for about ${total.usd:,.2f}, above the default "
            f"cap of ${cap:g}{' for a queue' if queued else ''}. Nothing was sent. To go on, set a cap of "
            f"your own: {how_to_set_cap(f'{enough:.2f}', command, queued=queued)}"
        )


def estimate_tasks(
    stages: Iterable[TaskPlan],
    llm: Asked,
    journal: Journal,
    items: pl.DataFrame,
    users: pl.DataFrame,
    counted: set[str],
) -> dict[str, TaskEstimate]:
    """What each task that is on still needs. Requests in `counted` are left out; the rest are added to it."""
    estimates = {}
    profiles = None
    batches = journal.batches(llm.provider) if llm.backend == "openai" else []
    counted.update(key for batch in batches for key in batch.keys)
    for plan in (plan for stage in stages for plan in stage.running):
        job = kept_job(plan, plan.pinned(llm), journal, items, users, profiles)
        outcomes, missing = Asker(plan.pinned(llm), journal, plan.attempts).recall(job.questions)
        unpaid = {key: body for key, body in missing.items() if key not in counted}
        counted.update(unpaid)
        estimates[plan.task] = estimate_requests(plan.worded.max_tokens, llm, unpaid, rows=len(outcomes))
        if plan.task == "profile":
            profiles = job.table(
                [TYPICAL_PROFILE if isinstance(outcome, str) and missing else outcome for outcome in outcomes]
            )
    return estimates


def estimate_requests(
    max_tokens: int, llm: Asked, requests: Mapping[str, Payload], *, rows: int
) -> TaskEstimate:
    """What the requests of a task with this `max_tokens` will take."""
    reply_tokens = round(TYPICAL_SHARE * max_tokens)
    bodies = requests.values()
    inputs = sum(map(likely_input_tokens, bodies))
    outputs = reply_tokens * len(bodies)
    if llm.backend == "openai":
        reasoning = sum(body.get("reasoning_effort", "none") != "none" for body in bodies)
        outputs += LIKELY_REASONING_TOKENS * reasoning
        usd = cost(price_of(llm), inputs, outputs, batch=llm.batch)
        return TaskEstimate(rows, len(bodies), inputs, outputs, usd)
    # Every request shares the prefix before its last message, which is computed once.
    prompts = [len(body["messages"][-1]["content"].encode()) / BYTES_PER_TOKEN + 6 for body in bodies]
    steps = sum(
        likely_steps(prompt, reply_tokens, body["max_tokens"])
        for prompt, body in zip(prompts, bodies, strict=True)
    )
    return TaskEstimate(rows, len(bodies), inputs, outputs, 0.0, round(sum(prompts) + outputs), steps)
