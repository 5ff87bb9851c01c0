"""What the planned work will take in requests, tokens, dollars and arithmetic. Nothing here spends."""

import time
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache

import polars as pl

from once.config.plans import Asked, TaskPlan
from once.dire.architecture import Architecture
from once.genre.asking import Asker
from once.genre.budget import BYTES_PER_TOKEN, cost, likely_input_tokens, price_of
from once.genre.jobs import make_job
from once.genre.journal import Journal
from once.genre.questions import Payload

OUTPUT_TOKENS = {"summarize": 30, "profile": 25, "generate": 50, "chain": 50}  # in a typical reply
REASONING_TOKENS = 1000  # a guess, for a model that is asked to reason
TYPICAL_PROFILE = {"topics": ["first topic", "second topic", "third topic", "fourth topic"], "regions": []}
# The share of the machine's matmul peak that each kind of work reaches.
GENERATING, CACHING, TUNING = 0.4, 0.7, 0.6


@dataclass(frozen=True)
class TaskEstimate:
    rows: int
    requests: int  # distinct ones that the journal lacks
    input_tokens: int
    output_tokens: int
    usd: float
    local_tokens: int  # that a local model computes: all but the shared prefix


def estimate_tasks(
    plans: Mapping[str, TaskPlan], llm: Asked, journal: Journal, items: pl.DataFrame, users: pl.DataFrame
) -> dict[str, TaskEstimate]:
    estimates, profiles = {}, None
    batches = journal.batches(llm.provider) if llm.backend == "openai" else []
    submitted = {key for batch in batches for key in batch.keys}
    for task, plan in plans.items():
        if plan.llm is None:
            continue
        job = make_job(plan, items, users, profiles if task == "chain" else None)
        outcomes, missing = Asker(plan.pinned(llm), journal, plan.attempts).recall(job.questions)
        unpaid = {key: body for key, body in missing.items() if key not in submitted}
        estimates[task] = estimate_requests(task, llm, unpaid, rows=len(outcomes))
        if task == "profile":
            profiles = job.table(
                [TYPICAL_PROFILE if isinstance(outcome, str) and missing else outcome for outcome in outcomes]
            )
    return estimates


def estimate_requests(task: str, llm: Asked, requests: Mapping[str, Payload], *, rows: int) -> TaskEstimate:
    inputs, outputs = sum(map(likely_input_tokens, requests.values())), OUTPUT_TOKENS[task] * len(requests)
    if llm.backend == "openai":
        outputs += REASONING_TOKENS * sum(
            body.get("reasoning_effort", "none") != "none" for body in requests.values()
        )
        return TaskEstimate(
            rows, len(requests), inputs, outputs, cost(price_of(llm), inputs, outputs, batch=llm.batch), 0
        )
    own = sum(
        len(body["messages"][-1]["content"].encode()) / BYTES_PER_TOKEN + 6 for body in requests.values()
    )
    return TaskEstimate(rows, len(requests), inputs, outputs, 0.0, round(own + outputs))


def generating_seconds(tokens: int, model: Architecture) -> float:
    parameters = model.depth * model.layer_parameters + model.vocabulary * model.width
    return 2 * parameters * tokens / (GENERATING * matmul_peak())


def caching_seconds(nodes: int, frozen: int, model: Architecture) -> float:
    return 2 * frozen * model.layer_parameters * nodes / (CACHING * matmul_peak())


def tuning_seconds(nodes: int, tuned: int, model: Architecture, *, lora: bool) -> float:
    """The backward pass costs as much as the forward one, or twice that where every weight learns."""
    return 2 * tuned * model.layer_parameters * nodes * (2.5 if lora else 3.5) / (TUNING * matmul_peak())


@cache
def matmul_peak() -> float:
    """This machine's floating-point operations a second, measured in a moment."""
    import torch

    from once.device import Compute

    compute = Compute.choose()
    size = 1024 if compute.device.type == "cpu" else 8192
    matrix, times = torch.ones(size, size, dtype=compute.dtype, device=compute.device), []
    for _ in range(8):
        start = time.perf_counter()
        (matrix @ matrix)[0, 0].item()
        times.append(time.perf_counter() - start)
    return 2 * size**3 / min(times)


def duration(seconds: float) -> str:
    for unit, size in (("days", 86400), ("hours", 3600)):
        if seconds >= 2 * size:
            return f"{seconds / size:.1f} {unit}"
    return f"{seconds / 60:.0f} minutes" if seconds >= 90 else "a minute"
