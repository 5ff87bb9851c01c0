"""Every ONCE_* variable. They describe the machine, so changing one re-runs no stage.

This module imports only the standard library, so that it loads on a bare GPU host.
"""

import atexit
import ctypes
import gc
import math
import os
import platform
from dataclasses import dataclass

from once.errors import OnceError

# The numbers of two options of glibc's mallopt.
M_TRIM_THRESHOLD = -1
M_MMAP_THRESHOLD = -3


@dataclass(frozen=True)
class Variable:
    """An environment variable, read at each use. A blank value counts as none."""

    name: str

    def text(self) -> str | None:
        return os.environ.get(self.name, "").strip() or None


@dataclass(frozen=True)
class NumberVariable(Variable):
    """An environment variable that holds a finite number of `least` or more."""

    least: float

    def number(self, default: float) -> float:
        if (text := self.text()) is None:
            return default
        try:
            value = float(text)
        except ValueError:
            value = math.nan
        if not self.least <= value < math.inf:
            raise OnceError(f"{self.name}={text} is not a number of {self.least:g} or more.")
        return value


HOME = Variable("ONCE_HOME")  # the folder of what outlives a stage's outputs
DEVICE = Variable("ONCE_DEVICE")  # a torch device
DTYPE = Variable("ONCE_DTYPE")  # the compute dtype
LAUNCHER = Variable("ONCE_LAUNCHER")  # a command that starts one process for each device
ACTIVATIONS_GB = NumberVariable("ONCE_ACTIVATIONS_GB", least=0)  # memory for a training step's activations
BUDGET_USD = NumberVariable("ONCE_BUDGET_USD", least=0)  # the most that a run, a grid or a queue may spend
CONCURRENCY = NumberVariable("ONCE_CONCURRENCY", least=1)  # the most requests in flight
SERVE_TOKEN = Variable("ONCE_SERVE_TOKEN")  # what each request to `once serve` must carry
GRID_LEDGER = Variable("ONCE_GRID_LEDGER")  # set by `once ablate`: where its cells record what they spend


def is_first_rank() -> bool:
    """Whether this process is the only one of its stage, or the first of those that torchrun started."""
    return os.environ.get("RANK", "0") == "0"


def collect_garbage_seldom() -> None:
    """Spare the full collections while torch and transformers load, and the one at exit. They take 1.5 s.

    Call it only in a process of once's own. Young objects are collected as usual.
    """
    gc.set_threshold(*gc.get_threshold()[:2], 200)
    atexit.register(gc.freeze)


def tune_process() -> None:
    """Call before torch is imported, in a process that does nothing but compute."""
    # By default torch's idle threads spin for so long that one other busy program slows it manyfold.
    os.environ.setdefault("GOMP_SPINCOUNT", "5000")
    # oneDNN keeps a kernel for each shape that it has seen, and packed batches bring new ones without end.
    for name in ("LRU_CACHE_CAPACITY", "ONEDNN_PRIMITIVE_CACHE_CAPACITY"):
        os.environ.setdefault(name, "96")
    if platform.libc_ver()[0] == "glibc":
        # By default each large tensor comes from the kernel and goes back to it, page by page.
        libc = ctypes.CDLL(None)
        libc.mallopt(M_MMAP_THRESHOLD, 32 << 20)
        libc.mallopt(M_TRIM_THRESHOLD, 1 << 30)
