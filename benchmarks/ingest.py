"""`ingest` on generated files of real shape, beside a plain Python loop that only parses them.

python -m benchmarks.ingest mind 230000 | goodreads 20000000 | tables 2000000
"""

import argparse
import csv
import gzip
import json
import tempfile
import time
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.measure import prepare, stage
from once.ragged import Ragged

BLOCK = 200_000
PLAIN_LINES = 200_000  # the plain loop reads this many, and its time is scaled to the whole file
rng = np.random.default_rng(0)


def blocks(total: int) -> Iterator[np.ndarray]:
    return (np.arange(start, min(start + BLOCK, total)) for start in range(0, total, BLOCK))


def popular(items: int, count: int) -> np.ndarray:
    return (items * rng.random(count) ** 4).astype(np.int64)


def write_mind(folder: Path, impressions: int) -> Path:
    """37 candidates and 33 clicks to an impression, and news rows of 800 bytes, as in MIND."""
    items = 65_000 if impressions < 10**6 else 104_000
    ids = pl.Series([f"N{n}" for n in range(items)])
    marked = pl.concat([ids + "-0", ids + "-1"])
    news = "".join(
        f"{name}\tnews\tus\tTitle of {name}\t{'word ' * 40}\turl\t{'x' * 280}\t{'x' * 280}\n" for name in ids
    )

    def joined(names: pl.Series, lengths: np.ndarray, clicks: float) -> pl.Series:
        picks = popular(items, lengths.sum()) + items * (rng.random(lengths.sum()) < clicks)
        return pl.Series(Ragged.from_lengths(names.gather(picks).to_arrow(), lengths).to_arrow()).list.join(
            " "
        )

    for split, share in (("train", 0.7), ("dev", 0.3)):
        (folder / split).mkdir()
        (folder / split / "news.tsv").write_text(news)
        with (folder / split / "behaviors.tsv").open("wb") as file:
            for rows in blocks(round(share * impressions)):
                seconds = pl.Series(1_573_257_600 + rng.integers(0, 6 * 86400, len(rows)))
                table = {
                    "id": rows + 1,
                    "user": "U" + pl.Series(rng.integers(0, impressions // 3, len(rows))).cast(pl.String),
                    "time": pl.from_epoch(seconds).dt.strftime("%-m/%-d/%Y %-I:%M:%S %p"),
                    "history": joined(ids, rng.geometric(1 / 34, len(rows)) - 1, 0),
                    "candidates": joined(marked, 1 + rng.geometric(1 / 36.4, len(rows)), 0.04),
                }
                pl.DataFrame(table).write_csv(file, separator="\t", include_header=False, quote_style="never")
    return folder / "train/behaviors.tsv"


def write_goodreads(folder: Path, lines: int) -> Path:
    """260 lines of 310 bytes to a user, half of them unrated, and 1.5 million works, as in the dump."""
    books = 1_500_000
    number = pl.int_range(books, eager=True).cast(pl.String)
    works = pl.DataFrame({"best_book_id": number, "original_title": "The title of book " + number})
    works.with_columns(others=pl.lit("x" * 400)).write_ndjson(folder / "goodreads_book_works.json")
    days = pl.from_epoch(pl.Series(1_300_000_000 + 2003 * np.arange(10**5))).dt.strftime(
        "%a %b %d %H:%M:%S -0700 %Y"
    )
    with gzip.open(path := folder / "goodreads_interactions_dedup.json.gz", "wb", compresslevel=1) as file:
        for rows in blocks(lines):
            added = days.gather(rng.integers(0, len(days), len(rows)))
            table = pl.DataFrame(
                {
                    "user_id": pl.Series(rows // 260).cast(pl.String).str.zfill(32),
                    "book_id": number.gather(popular(books, len(rows))),
                    "review_id": pl.Series(rows).cast(pl.String).str.zfill(32),
                    "is_read": True,
                    "rating": rng.choice(6, len(rows), p=[0.5, 0.01, 0.03, 0.11, 0.18, 0.17]),
                    "review_text_incomplete": "",
                    "date_added": added,
                    "date_updated": added,
                    "read_at": "",
                    "started_at": "",
                }
            )
            file.write(table.write_ndjson().encode())
    return path


def write_tables(folder: Path, ratings: int) -> Path:
    """150 ratings to a user, as in MovieLens."""
    pl.DataFrame(
        {"movieId": range(60_000), "title": [f'Film, number "{n}"' for n in range(60_000)]}
    ).write_csv(folder / "movies.csv")
    table = {
        "userId": np.arange(ratings) // 150,
        "movieId": popular(60_000, ratings),
        "rating": rng.integers(1, 11, ratings) / 2,
        "timestamp": rng.integers(8 * 10**8, 17 * 10**8, ratings),
    }
    pl.DataFrame(table).write_csv(folder / "ratings.csv")
    return folder / "ratings.csv"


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
        folder = prepare(Path(scratch, "work"), dataset=arguments.dataset, source=str(raw))
        hashing, (seconds, peak) = stage(folder, "plan")[0], stage(folder, "ingest")
    print(
        f"{arguments.dataset}, {arguments.lines:,} lines: plan {hashing:.1f} s, ingest {seconds:.1f} s at "
        f"{peak:.2f} GiB, which is {seconds / plain:.2f} times the plain parse's {plain:.1f} s"
    )


if __name__ == "__main__":
    main()
