"""The paper's own figures, for the cells whose data, protocol and settings are the paper's."""

import csv
from collections import defaultdict
from functools import cache

from once.config.params import PRESETS, resolve
from once.config.settings import Settings
from once.experiments.grids import Grid
from once.experiments.runner import Result

COLUMNS = ("auc", "lrap", "ndcg@1", "ndcg@5", "ndcg@10")
HISTORY = 30

Published = dict[str, dict[str, float]]  # by users (all, new or warm), then by metric


def published(grid: Grid, result: Result) -> Published:
    """The figures that the paper gives for this cell. Empty unless the cell is the paper's experiment."""
    cell = result.cell
    if not grid.as_published or grid.name is None:
        return {}
    settings = resolve(cell.params)
    dataset = settings.dataset
    plain = resolve({key: value for key, value in cell.params.items() if key != "overrides"})
    same = (
        dataset.protocol == "paper"
        and dataset.kept_clicks == HISTORY
        and result.summary["statistics"]["items"] == dataset.published_statistics().get("items")
        and (not settings.augment.tasks or settings.llm.backend == "release")
        and _experiment(settings) == _experiment(plain)
    )
    return published_figures().get((grid.name, dataset.reader, cell.row), {}) if same else {}


@cache
def published_figures() -> dict[tuple[str, str, str], Published]:
    """All of the paper's figures, as fractions, by grid, data set and row."""
    figures: dict[tuple[str, str, str], Published] = defaultdict(dict)
    for row in csv.DictReader((PRESETS / "grids/published.csv").read_text("utf-8").splitlines()):
        metrics = {name: float(row[name]) / 100 for name in COLUMNS if row[name]}
        figures[row["grid"], row["dataset"], row["cell"]][row["users"]] = metrics
    return dict(figures)


def _experiment(settings: Settings) -> tuple[object, ...]:
    """The settings that no override may change, if a cell is to be the paper's."""
    return settings.recipe, settings.model, settings.augment, settings.encoder.model, set(settings.fields)
