"""Rough times on this machine for generating, caching and tuning, from its measured matmul speed."""

from functools import cache

from once.config.llm import LocalLLM
from once.dire.architecture import Architecture, Shape
from once.genre.estimate import TaskEstimate
from once.storage import hub
from once.storage.locations import locate_model

# The share of the machine's matmul peak that each kind of work reaches.
GENERATING = 0.4
CACHING = 0.55
TUNING = 0.4
# Seconds of one CPU core that generating takes whatever the device, and which dominate on a GPU.
SAMPLING = 6e-9  # to mask and sample one token, for each entry of the vocabulary
DISPATCH = 7e-4  # to take one forward pass through one layer's Python code


def local_seconds(llm: LocalLLM, work: TaskEstimate) -> float:
    """The time that a local model needs for `work`: the device's arithmetic plus the host's share."""
    model = Architecture.read(hub.pin(locate_model(llm.model), llm.revision)[1])
    parameters = model.depth * model.layer_parameters + model.vocabulary * model.width
    device = 2 * parameters * work.local_tokens / (GENERATING * matmul_peak())
    host = SAMPLING * model.vocabulary * work.output_tokens + DISPATCH * model.depth * work.local_steps
    return device + host


def caching_seconds(nodes: int, frozen: int, model: Shape) -> float:
    return 2 * frozen * model.layer_parameters * nodes / (CACHING * matmul_peak())


def tuning_seconds(nodes: int, tuned: int, model: Shape, *, lora: bool) -> float:
    """The backward pass costs as much as the forward one, or twice that where every weight learns."""
    return 2 * tuned * model.layer_parameters * nodes * (2.5 if lora else 3.5) / (TUNING * matmul_peak())


@cache
def matmul_peak() -> float:
    from once.runtime.device import Compute  # torch takes a second to load, and a paid run needs none of it

    return Compute.choose().matmul_peak()


def duration(seconds: float) -> str:
    """A time in words, such as "3.5 hours"."""
    for unit, size in (("days", 86400), ("hours", 3600)):
        if seconds >= 2 * size:
            return f"{seconds / size:.1f} {unit}"
    return f"{seconds / 60:.0f} minutes" if seconds >= 90 else "a minute"
