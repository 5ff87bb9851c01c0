"""Run stages in a scratch workspace, each in a process of its own, for their time and peak memory."""

import os
import subprocess
import sys
import time
from pathlib import Path

import yaml

from once import workspace


def prepare(folder: Path, **params: object) -> Path:
    workspace.create(folder)
    (folder / "params.yaml").write_text(yaml.safe_dump({"augment": "none", "encoder": "words"} | params))
    return folder


def stage(folder: Path, name: str, **environment: str) -> tuple[float, float]:
    """Seconds, and GiB at the peak."""
    start = time.perf_counter()
    # A child's peak starts at its parent's size, so a small interpreter stands between the two.
    probe = (
        "import resource, subprocess, sys; code = subprocess.call(sys.argv[1:], stdout=sys.stderr); "
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss); sys.exit(code)"
    )
    result = subprocess.run(
        [sys.executable, "-c", probe, sys.executable, "-m", "once_stages", name],
        cwd=folder,
        env=os.environ | {"ONCE_HOME": str(folder / "home")} | environment,
        capture_output=True,
        text=True,
        check=False,
    )
    if result.returncode:
        sys.exit(result.stderr)
    return time.perf_counter() - start, int(result.stdout) / (2**30 if sys.platform == "darwin" else 2**20)
