"""Time and peak memory."""

import subprocess
import sys
import time
from collections.abc import Callable
from typing import Any

# A child's peak starts at its parent's size, so a small interpreter stands between the two.
PROBE = """
import resource, subprocess, sys, time
start = time.perf_counter()
code = subprocess.call(sys.argv[1:])
print(f"\\n{time.perf_counter() - start} {resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss}")
sys.exit(code)
"""


def measure(*arguments: str, **options: Any) -> tuple[float, float, str]:
    """Of `python ARGUMENTS`: the seconds, the GiB of its largest process, and what it printed."""
    command = [sys.executable, "-c", PROBE, sys.executable, *arguments]
    result = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    if result.returncode:
        sys.exit(result.stderr)
    printed, _, last = result.stdout.rstrip().rpartition("\n")
    seconds, peak = last.split()
    return float(seconds), int(peak) / (2**30 if sys.platform == "darwin" else 2**20), printed


def timed(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start
