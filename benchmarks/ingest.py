"""`ingest` on generated files of real shape, beside a plain Python loop that only parses them.

python -m benchmarks.ingest mind 230000 | goodreads 20000000 | tables 25000000
"""

import argparse
import csv
import gzip
import json
import tempfile
import time
from collections.abc import Callable
from itertools import islice
from pathlib import Path

from benchmarks.files import write_goodreads, write_mind, write_tables
from benchmarks.workspaces import prepare, stage

PLAIN_LINES = 200_000  # the plain loop reads this many, and its time is scaled to the whole file


def parse_mind(line: str, ids: dict[str, int] = {}) -> object:  # noqa: B006
    _, _, when, history, shown = line.split("\t")
    clicks = [ids.setdefault(name, len(ids)) for name in history.split()]
    candidates = [(ids.setdefault(name[:-2], len(ids)), int(name[-1])) for name in shown.split()]
    return time.strptime(when, "%m/%d/%Y %I:%M:%S %p"), clicks, candidates


KINDS: dict[str, tuple[Callable[[Path, int], Path], Callable[[str], object]]] = {
    "mind": (write_mind, parse_mind),
    "goodreads": (write_goodreads, json.loads),
    "tables": (write_tables, lambda line: next(csv.reader([line]))),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", choices=KINDS)
    parser.add_argument("lines", type=int)
    arguments = parser.parse_args()
    write, parse = KINDS[arguments.dataset]
    with tempfile.TemporaryDirectory() as scratch:
        (raw := Path(scratch, "raw")).mkdir()
        log = write(raw, arguments.lines)
        start = time.perf_counter()
        with (gzip.open if log.suffix == ".gz" else open)(log, "rt") as file:
            parsed = sum(parse(line) is not None for line in islice(file, PLAIN_LINES))
        plain = (time.perf_counter() - start) * arguments.lines / parsed
        folder = prepare(
            Path(scratch, "work"), encoder="words", augment="none", dataset=arguments.dataset, source=str(raw)
        )
        hashing, (seconds, peak) = stage(folder, "plan")[0], stage(folder, "ingest")
    print(
        f"{arguments.dataset}, {arguments.lines:,} lines: plan {hashing:.1f} s, ingest {seconds:.1f} s at "
        f"{peak:.2f} GiB, which is {seconds / plain:.2f} times the plain parse's {plain:.1f} s"
    )


if __name__ == "__main__":
    main()
