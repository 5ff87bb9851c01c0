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


def test_the_gpu_benchmark_runs_with_none_of_the_pipelines_libraries(tmp_path):
    (tmp_path / "sitecustomize.py").write_text(f"import sys; sys.modules |= dict.fromkeys({ABSENT})")
    command = [
        sys.executable,
        "-m",
        "benchmarks.layers",
        "--model",
        "narrow",
        "--items",
        "200",
        "--steps",
        "1",
    ]
    bare = os.environ | {"PYTHONPATH": str(tmp_path), "HF_HUB_OFFLINE": "1", "ONCE_DTYPE": ""}
    printed = subprocess.check_output(command, cwd=ROOT, env=bare, text=True).splitlines()
    assert [line.split()[0] for line in printed[1:]] == [
        "cache",
        "plain_cache",
        "train",
        "plain_train",
        "agreement",
    ]
    assert float(printed[-1].split()[1]) > 0.999
