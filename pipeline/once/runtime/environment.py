"""What belongs to the machine. Its settings are environment variables, so they invalidate no stage."""

import ctypes
import math
import os
import platform

from once.errors import OnceError

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3


def setting(name: str, default: float, *, least: float = 1) -> float:
    if not (text := os.environ.get(name, "").strip()):
        return default
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not least <= value < math.inf:
        raise OnceError(f"{name}={text} is not a number of {least:g} or more.")
    return value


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
