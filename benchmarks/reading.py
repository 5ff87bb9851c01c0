"""Reading a generated CSV of ratings as `dataset: tables` does, beside `polars.read_csv` alone.

python -m benchmarks.reading 25000000
"""

import argparse
import resource
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import polars as pl

from benchmarks.files import write_tables
from once.config.params import resolve
from once.data.sets.own_tables.reader import read_files

ROUNDS = 3


def measure(reader: str, folder: Path) -> tuple[float, float, float]:
    """The seconds, the CPU seconds and the peak GiB of one reading."""
    dataset = resolve({"dataset": "tables", "source": str(folder)}).dataset
    readers: dict[str, Callable[[], object]] = {
        "polars": lambda: [pl.read_csv(path) for path in dataset.files().values()],
        "once": lambda: read_files(dataset.files(), dataset),
    }
    start = time.perf_counter()
    cpu_start = time.process_time()
    readers[reader]()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    return time.perf_counter() - start, time.process_time() - cpu_start, peak


def write(folder: Path, rows: int) -> None:
    write_tables(folder, rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", type=int)
    rows = parser.parse_args().rows
    results: dict[str, list[tuple[float, float, float]]] = {"polars": [], "once": []}
    # Each task gets a new process, so that none inherits another's memory.
    pool = ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1)
    with tempfile.TemporaryDirectory() as scratch, pool:
        pool.submit(write, Path(scratch), rows).result()
        for _ in range(ROUNDS):
            for reader, measured in results.items():
                measured.append(pool.submit(measure, reader, Path(scratch)).result())
    best = {reader: [min(values) for values in zip(*each, strict=True)] for reader, each in results.items()}
    for reader, (seconds, cpu, peak) in best.items():
        print(
            f"{reader:7}{seconds:6.2f} s ({seconds / best['polars'][0]:.2f} times), "
            f"{cpu:.2f} CPU s ({cpu / best['polars'][1]:.2f} times), {peak:.2f} GiB"
        )


if __name__ == "__main__":
    main()
