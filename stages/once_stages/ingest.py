"""Raw files → items, users and impressions, with the paper's Table 1."""

import tempfile
from pathlib import Path

from once.config.params import load_settings, locate
from once.config.plans import IngestPlan
from once.data.mind import read_mind
from once.data.sample import write_sample
from once.data.sources import mind_files
from once_stages.files import output, read_plan, write_json


def main() -> None:
    plan = read_plan("ingest", IngestPlan)
    with tempfile.TemporaryDirectory() as scratch:
        if plan.reader == "sample":
            write_sample(Path(scratch))
        source = locate(load_settings().dataset.source or scratch)
        tables, dropped = read_mind(mind_files(source), history=plan.history)
    folder = output("ingest")
    tables.write(folder)
    statistics = tables.statistics(history=plan.history) | dropped
    write_json(folder / "statistics.json", statistics)
    for name, value in statistics.items():
        print(f"{name}: {value}")
