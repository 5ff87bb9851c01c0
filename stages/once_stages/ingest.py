"""Raw files → items, users and impressions, with the paper's Table 1."""

import tempfile
from pathlib import Path

from once.config.datasets import Dataset
from once.data.files.download import obtain
from once.data.sets.goodreads import read_goodreads
from once.data.sets.mind import read_mind
from once.data.sets.own_tables import read_own_tables
from once.data.sets.sample import write_sample
from once.data.sets.sources import mind_folder, raw_files
from once.data.tables import TABLE_1, Notes, Tables
from once.steps.run import planned_settings
from once.storage.disk import write_json
from once.workspace.paths import Workspace, output


def main(workspace: Workspace) -> None:
    dataset = planned_settings("ingest").dataset
    tables, notes = _read(dataset)
    statistics = tables.statistics(history=dataset.kept_clicks)
    with output("ingest") as folder:
        tables.write(folder)
        write_json(folder / "statistics.json", statistics | {"reading": notes, "protocol": dataset.protocol})

    other = dataset.reader == "mind" and (dataset.size, dataset.domain) != ("small", "news")
    paper = {} if other else TABLE_1.get(dataset.reader, {})
    print(f"{'':30}{'here':>14}{'Table 1' if paper else '':>14}")
    for name, value in (statistics | notes).items():
        if isinstance(value, dict):
            print(f"{name}: {value}")
        else:
            print(f"{name:30}{value!s:>14}{paper.get(name, ''):>14}")


def _read(dataset: Dataset) -> tuple[Tables, Notes]:
    files = obtain(raw_files(dataset))
    if dataset.reader == "tables":
        return read_own_tables(files, dataset)
    if dataset.reader == "goodreads":
        return read_goodreads(files, dataset)
    if dataset.reader == "mind":
        return read_mind(files, history=dataset.kept_clicks)
    with tempfile.TemporaryDirectory() as scratch:
        write_sample(Path(scratch))
        return read_mind(mind_folder(Path(scratch)), history=dataset.kept_clicks)
