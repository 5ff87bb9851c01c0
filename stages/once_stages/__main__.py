"""`python -m once_stages STAGE` runs one stage in the current directory."""

import sys
from importlib import import_module
from pathlib import Path

# `dvc exp run --temp` copies a checkout elsewhere. Its copy of the code must win over the installed one.
if Path("pipeline/once").is_dir() and Path("stages/once_stages").is_dir():
    sys.path[:0] = [str(Path(root).resolve()) for root in ("pipeline", "stages")]
    del sys.modules["once_stages"]

from once.errors import reported

with reported():
    import_module(f"once_stages.{sys.argv[1]}").main()
