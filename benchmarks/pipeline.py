"""Every stage through `dvc repro`, and every `once` command, with its seconds and peak memory.

python -m benchmarks.pipeline                   generated data, up to the size of MIND-small
python -m benchmarks.pipeline PARAMS.yaml ...   the stages under your own params, each after the last
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
import yaml
from tests.fake_openai import FakeOpenAI
from tests.tiny import tokenizer

from benchmarks import shapes
from benchmarks.files import write_mind
from benchmarks.workspaces import prepare, run
from once.config.params import read_params
from once.runtime.text_tables import terminal
from once.workspace.repository import TEMPLATE

STAGES = list(yaml.safe_load((TEMPLATE / "stages.yaml").read_bytes())["stages"])
IMPRESSIONS = (230, 23_000, 230_000)
Figures = dict[str, tuple[float, float]]


def stages(folder: Path, **environment: str) -> Figures:
    figures = {name: run(folder, "dvc", "repro", "--single-item", name, **environment) for name in STAGES}
    return figures | {"dvc repro, with no change": run(folder, "dvc", "repro", **environment)}


def commands(folder: Path, **environment: str) -> Figures:
    user = pl.read_parquet(folder / "data/evaluate/impressions.parquet")["user_id"][0]
    lines = {
        "--help": [],
        "init": ["new"],
        "estimate": [],
        "ablate": ["model=naml"],  # one cell, whose outputs the workspace already has
        "recommend --user": [user],
        "recommend --history": ["An unseen title"],
        "recommend --all": ["all.parquet"],
        "similar": ["One title", "Another"],
        "export": ["exported"],
    }
    return {
        f"once {name}": run(folder, "once", *name.split(), *rest, **environment)
        for name, rest in lines.items()
    }


def generated(scratch: Path) -> dict[str, Figures]:
    """A narrow language model and a server that answers at once, so that our own code is what is timed."""
    model, columns = shapes.write_model(scratch / "model", "narrow"), {}
    tokenizer().save(str(model / "tokenizer.json"))
    for size in IMPRESSIONS:
        (raw := scratch / f"raw-{size}").mkdir()
        write_mind(raw, size)
        folder = prepare(
            scratch / f"work-{size}",
            dataset="mind",
            source=str(raw),
            augment="all+cg",
            llm="openai",
            encoder=str(model),
            tune={"layers": 1},
            train={"epochs": 1},
            overrides={"llm": {"provider": "loopback"}},
        )
        with FakeOpenAI() as server:
            endpoint = {
                "OPENAI_BASE_URL": server.url,
                "OPENAI_API_KEY": server.key,
                "ONCE_BUDGET_USD": "1000",
            }
            columns[f"{size:,} impressions"] = stages(folder, **endpoint) | commands(folder, **endpoint)
    return columns


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("params", nargs="*", type=Path, help="with absolute paths in them")
    files = parser.parse_args().params
    with tempfile.TemporaryDirectory() as scratch:
        columns = {str(path): stages(prepare(Path(scratch), **read_params(path))) for path in files}
        columns = columns or generated(Path(scratch))
    header, rows = ["", *(text for name in columns for text in (f"{name}: s", "GiB"))], []
    for name in next(iter(columns.values())):
        figures = np.array([column[name] for column in columns.values()])
        rows.append([name, *(f"{figure:.2f}" for figure in figures.flat)])
        if not files:
            rows[-1] += [f"{growth:.1f}" for growth in figures[-1] / figures[-2]]
    print(terminal(header + ["Ten times the job: times the s", "times the GiB"] * (not files), rows))


if __name__ == "__main__":
    main()
