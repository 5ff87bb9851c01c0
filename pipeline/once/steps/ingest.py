"""The `ingest` stage: a data set's raw files → the tables that all later stages read."""

import logging
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from once.config.datasets import Dataset, IngestPlan, LogDataset
from once.config.params import load_settings
from once.data.events import Events
from once.data.files.download import obtain
from once.data.statistics import statistics
from once.data.tables import Manifest, Notes, Tables
from once.data.timeline import split_events
from once.errors import OnceError
from once.steps.ingest_plan import dataset_plan
from once.storage.disk import read_json, write_json
from once.workspace.paths import Workspace

logger = logging.getLogger(__name__)


def ingest(workspace: Workspace) -> None:
    """Read and split the planned data set, write its tables, and tell the user what was found."""
    dataset = planned_dataset(workspace)
    with workspace.output("ingest") as folder:
        write_tables(dataset, folder)

    figures = read_json(workspace.folder("ingest") / "statistics.json")
    manifest = read_json(workspace.folder("ingest") / "manifest.json")
    table_1 = {
        name: value for name, value in figures.items() if name not in ("reading", "splits", "protocol")
    }
    sections = [
        _describe_reading(figures["reading"]),
        _describe_figures(table_1, dataset.published_statistics()),
        _describe_splits(manifest, figures["splits"]),
    ]
    logger.info("\n\n".join(text for lines in sections if (text := "\n".join(lines))))


def write_tables(dataset: Dataset, folder: Path) -> None:
    """Write all of the stage's files into `folder`."""
    tables, notes = read_dataset(dataset)
    tables.write(folder)
    figures = statistics(tables, history=dataset.kept_clicks)
    write_json(folder / "statistics.json", figures | {"reading": notes, "protocol": dataset.protocol})


def planned_dataset(workspace: Workspace) -> Dataset:
    """The plan's data set, with its files where params.yaml says. They must be the planned files."""
    plan = workspace.read_plan("ingest", IngestPlan)
    dataset = load_settings(workspace.params).dataset
    if dataset.target == plan.dataset["_target_"]:
        planned = {key: value for key, value in plan.dataset.items() if key not in dataset.locations}
        dataset = Dataset.of(dataset.model_dump() | planned)
    if dataset_plan(dataset) != plan:
        raise OnceError("The plan of ingest is out of date. Run `dvc repro ingest`.")
    return dataset


def read_dataset(dataset: Dataset) -> tuple[Tables, Notes]:
    """A data set's tables, downloaded and split if need be, and notes on how it was read."""
    read = dataset.read(obtain(dataset.files()))
    if not isinstance(read, Events):
        return read
    if not isinstance(dataset, LogDataset):
        raise OnceError(f"{dataset.target} reads Events, so it must be a subclass of LogDataset.")
    return split_events(read, dataset)


def _describe_reading(notes: Notes) -> Iterator[str]:
    for key, value in notes.items():
        name = key.replace("_", " ")
        if isinstance(value, list):
            yield f"{name}:"
            yield from (f"  {line}" for line in value)
        elif isinstance(value, dict):
            yield f"{name}: " + ", ".join(f"{inner}: {_cell(part)}" for inner, part in value.items())
        else:
            yield f"{name}: {_cell(value)}"


def _describe_figures(figures: Mapping[str, Any], paper: Mapping[str, float]) -> Iterator[str]:
    rows = [[name.replace("_", " "), value, paper.get(name, "")] for name, value in figures.items()]
    return _aligned([["", "here", "Table 1"], *rows] if paper else rows)


def _describe_splits(manifest: Manifest, splits: Mapping[str, Mapping[str, Any]]) -> Iterator[str]:
    is_log = manifest["kind"] == "log"
    columns = {"users": "users", "events": "events", "positives": "positives"}
    columns["impressions"] = "cases" if is_log else "impressions"
    if splits["train"]["first"] is not None:
        columns = {"first": "from", "last": "to"} | columns
    rows = [[name, *(split[key] for key in columns)] for name, split in splits.items()]
    yield from _aligned([[f"split: {manifest['split']}", *columns.values()], *rows])

    if is_log and splits["train"]["first"] is not None:
        tied = splits["test"]["tied"]
        cases = splits["test"]["impressions"]
        yield (
            f"{tied:,} of {cases:,} test targets ({tied / cases:.0%}) tie in time with the user's event "
            "before them. Equal times keep the file's order."
        )


def _aligned(rows: list[list[Any]]) -> Iterator[str]:
    """A table with its first column to the left and the others to the right."""
    cells = [[_cell(value) for value in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for name, *values in cells:
        padded = (value.rjust(width) for value, width in zip(values, widths[1:], strict=True))
        yield "  ".join([name.ljust(widths[0]), *padded]).rstrip()


def _cell(value: object) -> str:
    if value is None:
        return "-"
    return f"{value:,}" if type(value) is int else str(value)
