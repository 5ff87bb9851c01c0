"""The paper's own figures, for the cells whose data, protocol and settings are the paper's."""

import csv
from functools import cache

from once.config.params import PRESETS, resolve
from once.data.schema import TABLE_1
from once.experiments.grids import GOODREADS, Grid, apply
from once.experiments.runner import Result

COLUMNS = ("auc", "lrap", "ndcg@1", "ndcg@5", "ndcg@10")


def published(grid: Grid, result: Result) -> dict[str, float]:
    settings, params = result.summary["settings"], result.cell.params
    dataset, tasks = settings["dataset"], settings["augment"]["tasks"]
    if not grid.as_published or dataset["protocol"] != "paper":
        return {}
    # The cell as it would be with no override but those of the paper.
    plain = {key: value for key, value in params.items() if key != "overrides"}
    expected = resolve(
        apply(plain, GOODREADS if dataset["reader"] == "goodreads" else {}) | {"tune": params["tune"]}
    )
    same = (
        result.summary["statistics"]["items"] == TABLE_1[dataset["reader"]]["items"]
        and dataset["history"] == 30
        and set(dataset["fields"]) == set(expected.fields)
        and all(
            settings[name] == getattr(expected, name).model_dump(mode="json")
            for name in ("recipe", "model", "augment")
        )
        and (not tasks or settings["llm"]["backend"] == "release")
    )
    return _figures().get((grid.name, dataset["reader"], result.cell.label), {}) if same else {}


@cache
def _figures() -> dict[tuple[str | None, str, str], dict[str, float]]:
    rows = csv.DictReader((PRESETS / "grids/published.csv").read_text("utf-8").splitlines())
    return {
        (row["grid"], row["dataset"], row["cell"]): {
            name: float(row[name]) / 100 for name in COLUMNS if row[name]
        }
        for row in rows
    }
