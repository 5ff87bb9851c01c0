"""The default data set: invented, model-written news, and simulated readers, in MIND's layout."""

import tempfile
from collections.abc import Mapping
from datetime import datetime, timedelta
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Self

from pydantic import model_validator

from once.config.datasets import Dataset
from once.data.files.download import Located
from once.data.sets.mind import mind_folder

if TYPE_CHECKING:
    from once.data.tables import Notes, Tables

SAMPLE_NEWS = Path(__file__).with_name("sample_news.tsv")
READERS = {"warm": 84, "new": 12, "without history": 4}
HISTORY = {"warm": (6, 16), "new": (1, 6), "without history": (0, 1)}  # from, and up to but not including
VISITS = {"train": 4, "dev": 2, "test": 3}  # impressions for each reader, on one day for each split
SHOWN = 10


class Sample(Dataset):
    """The built-in sample of news and simulated readers, which needs no download."""

    def files(self) -> Located:
        return {"news": SAMPLE_NEWS}

    def read(self, paths: Mapping[str, Path]) -> "tuple[Tables, Notes]":
        from once.data.sets.mind_reader import read_mind

        with tempfile.TemporaryDirectory() as scratch:
            write_sample(Path(scratch))
            return read_mind(mind_folder(Path(scratch)))

    @model_validator(mode="after")
    def _no_source(self) -> Self:
        if self.source:
            raise ValueError("sample reads no source. Choose the dataset that reads it, or set source: null")
        return self


def write_sample(folder: Path) -> None:
    rows = tuple(tuple(line.split("\t")) for line in SAMPLE_NEWS.read_text("utf-8").splitlines())
    news = "".join("\t".join([f"N{n}", *row, "", "[]", "[]\n"]) for n, row in enumerate(rows))
    for split, behaviors in _simulate(rows).items():
        (folder / split).mkdir(parents=True)
        (folder / split / "news.tsv").write_text(news, "utf-8")
        (folder / split / "behaviors.tsv").write_text(behaviors, "utf-8")


@cache
def _simulate(rows: tuple[tuple[str, ...], ...]) -> dict[str, str]:
    """Each split's impressions. A reader clicks mostly in two sections, and most on one subject in each."""
    import numpy as np

    rng = np.random.default_rng(0)
    sections, subjects = np.array([row[:2] for row in rows]).T

    readers = []
    for kind in rng.permutation(np.repeat(list(READERS), list(READERS.values()))):
        taste = np.ones(len(rows))
        for section in rng.choice(np.unique(sections), 2, replace=False):
            taste[sections == section] = 12
            taste[subjects == rng.choice(subjects[sections == section])] = 40
        history = rng.choice(len(rows), rng.integers(*HISTORY[kind]), replace=False, p=taste / taste.sum())
        readers.append((taste, history))

    behaviors = {}
    for day, (split, visits) in enumerate(VISITS.items()):
        lines = []
        for number, reader in enumerate(rng.permutation(np.repeat(np.arange(len(readers)), visits)), 1):
            taste, history = readers[reader]
            shown = rng.choice(np.setdiff1d(np.arange(len(rows)), history), SHOWN, replace=False)
            clicked = rng.choice(
                shown, 1 + (rng.random() < 0.25), replace=False, p=taste[shown] / taste[shown].sum()
            )
            time = datetime(2026, 3, 2 + day, 6) + timedelta(minutes=2 * number)
            cells = [
                str(number),
                f"U{reader}",
                time.strftime("%m/%d/%Y %I:%M:%S %p"),
                " ".join(f"N{item}" for item in history),
                " ".join(f"N{item}-{int(item in clicked)}" for item in shown),
            ]
            lines.append("\t".join(cells) + "\n")
        behaviors[split] = "".join(lines)
    return behaviors
