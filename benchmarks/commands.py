"""`once.fit`, `dvc repro` and the `once` commands on a generated log, with a frozen MiniLM and two epochs.

python -m benchmarks.commands 20000 200000
"""

import argparse
import tempfile
from pathlib import Path

import polars as pl

from benchmarks.large_log import write_log
from benchmarks.measure import measure
from benchmarks.workspaces import machine, prepare, run
from once.runtime.text_tables import terminal

PARAMS = {"augment": "none", "encoder": "minilm", "tune": {"layers": 0}, "train": {"epochs": 2}}
LATER_SHARE = 0.01  # of the events, which only `once update` gets
COMMANDS = {
    "estimate": [],
    "cases": ["cases"],
    "export": ["model"],
    "recommend --user": ["7"],
    "recommend --history": ["17"],
    "recommend --model model --history": ["An unseen title"],
    "recommend --all": ["all.parquet"],
    "similar": ["17"],
    "update": ["model", "updated", "--interactions", "../later.csv"],
    "tune --trials 1": [],
    "upgrade": [],
    "prune": [],
}


def write_data(folder: Path, events: int) -> Path:
    (raw := folder / "raw").mkdir()
    write_log(raw, events)
    log = pl.read_csv(raw / "events.csv").sort("timestamp")
    later = int(LATER_SHARE * events)
    log.head(-later).write_csv(raw / "events.csv")
    log.tail(later).write_csv(folder / "later.csv")
    return raw


def time_all(folder: Path, events: int) -> dict[str, tuple[float, float]]:
    """`once.fit` and `dvc repro` each start with an empty ONCE_HOME."""
    raw = write_data(folder, events)
    call = f"import once; once.fit('raw/items.csv', 'raw/events.csv', **{PARAMS})"
    figures = {"once.fit": measure("-c", call, cwd=folder, env=machine(folder))[:2]}
    work = prepare(folder / "work", dataset="tables", source=str(raw), **PARAMS)
    figures["dvc repro"] = run(work, "dvc", "repro")
    for name, rest in COMMANDS.items():
        figures[f"once {name}"] = run(work, "once", *name.split(), *rest)
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("events", nargs="+", type=int)
    columns = {}
    for events in parser.parse_args().events:
        with tempfile.TemporaryDirectory() as scratch:
            columns[f"{events:,} events"] = time_all(Path(scratch), events)
    rows = [
        [name, *("{:.1f} s, {:.2f} GiB".format(*column[name]) for column in columns.values())]
        for name in next(iter(columns.values()))
    ]
    print(terminal(["", *columns], rows))


if __name__ == "__main__":
    main()
