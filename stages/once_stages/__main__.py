"""`python -m once_stages STAGE` runs one stage in the current directory."""

import sys
from pathlib import Path

# `dvc exp run --temp` copies a checkout elsewhere. Its copy of the code must win over the installed one.
if Path("pipeline/once").is_dir() and Path("stages/once_stages").is_dir():
    sys.path[:0] = [str(Path(root).resolve()) for root in ("pipeline", "stages")]
    del sys.modules["once_stages"]

from once.runtime.console import console
from once.steps.launch import launch

with console():
    launch(sys.argv[1], as_rank="--rank" in sys.argv)
