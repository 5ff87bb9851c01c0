import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]
ABSENT = (
    "dvc",
    "hydra",
    "omegaconf",
    "openai",
    "platformdirs",
    "polars",
    "pydantic",
    "scipy",
    "sklearn",
    "tabulate",
)
# All parts but the first run in the benchmark's own process, since a new one takes seconds to start.
SCRIPT = """
import contextlib, io, sys
from benchmarks import layers

def in_this_process(*arguments):
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        sys.argv[1:], own = arguments[2:], sys.argv[1:]
        layers.main()
        sys.argv[1:] = own
    return 0, 0, printed.getvalue()

measure = layers.measure
layers.measure = lambda *arguments: (measure if "cache" in arguments else in_this_process)(*arguments)
layers.main()
"""


def test_the_gpu_benchmark_runs_with_none_of_the_pipelines_libraries(tmp_path):
    (tmp_path / "sitecustomize.py").write_text(f"import sys; sys.modules |= dict.fromkeys({ABSENT})")
    command = [sys.executable, "-c", SCRIPT, "--model", "narrow", "--items", "200", "--steps", "1"]
    bare = os.environ | {"PYTHONPATH": str(tmp_path), "HF_HUB_OFFLINE": "1", "ONCE_DTYPE": ""}
    printed = subprocess.check_output(command, cwd=ROOT, env=bare, text=True).splitlines()
    parts = [line.split()[0] for line in printed[1:]]
    assert parts == ["cache", "plain_cache", "train", "plain_train", "agreement"]
    assert float(printed[-1].split()[1]) > 0.999
