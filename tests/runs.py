"""Two finished runs, each made once under `base` for all the tests that only read it."""

from contextlib import chdir
from datetime import date, timedelta
from functools import cache

import numpy as np
import polars as pl
import pytest

from fake_openai import FakeOpenAI
from once.data.sets.sample import write_sample
from once.experiments.runner import Result
from workspace import Workspace

HOSTILE = '<img src=x onerror="console.error(1)"></table> {{ 7*7 }} & 100%'


class Run(Workspace):
    @property
    def summary(self):
        return self.json("data/report/summary.json")

    def result(self, cell, validation=0.5):
        """The run as a cell's result, with another validation AUC."""
        summary = self.summary
        summary["metrics"]["validation"]["auc"] = validation
        impressions = self.table("evaluate/impressions")
        if "top_k" not in summary["metrics"]:
            return Result(cell, "name", summary, impressions, impressions, {})
        test, validation = (
            self.table("evaluate/ranks").filter(split=split) for split in ("test", "validation")
        )
        return Result(cell, "name", summary, impressions, test, {}, validation, self.table("baselines/ranks"))


@cache
def log(base):
    """Two seeds, under leave-one-out. 120 users each step through 100 items by one to three a day."""
    run = Run(Workspace.create(base / "log").root)
    rng = np.random.default_rng(0)
    rows = [
        (f"{HOSTILE} {user}", f"i{item % 100}", date(2021, 3, 1) + timedelta(day))
        for user in range(120)
        for day, item in enumerate(rng.integers(100) + rng.integers(1, 4, 4 + user % 12).cumsum())
    ]
    pl.DataFrame(rows, ["user", "item", "time"], orient="row").write_csv(run.root / "clicks.csv")
    titles = [(f"i{n}", f"w{n % 7} v{n}") for n in range(100)]
    pl.DataFrame(titles, ["id", "title"], orient="row").write_csv(run.root / "items.csv")
    run.set(dataset="tables", source=".", train={"epochs": 1, "seeds": [0, 1]})
    run.override(dataset={"split": "leave-one-out", "negatives": 7}, recipe={"width": 16})
    with chdir(run.root):
        return run.run(*run.stages)


@cache
def impressions(base):
    """The sample with every augmentation, and markup in its titles."""
    run = Run(Workspace.create(base / "impressions").root)
    raw = base / "impressions-raw"
    write_sample(raw)
    for path in raw.glob("*/news.tsv"):
        rows = [line.split("\t") for line in path.read_text().splitlines()]
        path.write_text(
            "".join("\t".join([*row[:3], f"{row[3]} {HOSTILE}", *row[4:]]) + "\n" for row in rows)
        )
    run.set(dataset="mind", source=raw, augment="cs+up+cg").override(recipe={"width": 16})
    with FakeOpenAI() as server, pytest.MonkeyPatch.context() as patch, chdir(run.root):
        patch.setenv("OPENAI_BASE_URL", server.url)
        patch.setenv("OPENAI_API_KEY", server.key)
        return run.run(*run.stages)
