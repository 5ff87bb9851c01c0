"""The `ingest` stage: a data set's raw files → the tables that all later stages read."""

from pathlib import Path

from once.config.datasets import Dataset, IngestPlan, LogDataset
from once.config.params import load_settings
from once.data.events import Events
from once.data.files.download import obtain
from once.data.tables import Notes, Tables
from once.data.timeline import split_timeline
from once.errors import OnceError
from once.steps.ingest_plan import dataset_plan
from once.storage.disk import read_json, write_json
from once.workspace.paths import Workspace


def ingest(workspace: Workspace) -> None:
    dataset = planned_dataset(workspace)
    with workspace.output("ingest") as folder:
        write_tables(dataset, folder)
    statistics = read_json(workspace.folder("ingest") / "statistics.json")
    notes = statistics.pop("reading")

    paper = dataset.published_statistics()
    print(f"{'':30}{'here':>14}{'Table 1' if paper else '':>14}")
    for name, value in (statistics | notes).items():
        if isinstance(value, dict):
            print(f"{name}: {value}")
        else:
            print(f"{name:30}{value!s:>14}{paper.get(name, ''):>14}")


def write_tables(dataset: Dataset, folder: Path) -> None:
    """Write all of the stage's files into `folder`."""
    tables, notes = read_dataset(dataset)
    tables.write(folder)
    figures = tables.statistics(history=dataset.kept_clicks)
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
    read = dataset.read(obtain(dataset.files()))
    if not isinstance(read, Events):
        return read
    assert isinstance(dataset, LogDataset)
    tables, counts = split_timeline(
        read.items,
        read.events,
        labelled=read.labelled,
        history=dataset.kept_clicks,
        negatives=dataset.negatives,
        seed=dataset.seed,
    )
    return tables, read.notes | counts
