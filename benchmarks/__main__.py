"""`python -m benchmarks` runs the three main benchmarks, one after another."""

import subprocess
import sys

for name in ("pipeline", "layers", "scoring"):
    print(f"\npython -m benchmarks.{name}", flush=True)
    subprocess.run([sys.executable, "-m", f"benchmarks.{name}"], check=True)
