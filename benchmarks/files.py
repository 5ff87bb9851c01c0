"""Raw files of real shape, at any size."""

import gzip
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.shapes import popular, rng
from once.arrays.ragged import Ragged
from once.data.sets.sample import SAMPLE_NEWS

BLOCK = 200_000


def blocks(total: int) -> Iterator[np.ndarray]:
    return (np.arange(start, min(start + BLOCK, total)) for start in range(0, total, BLOCK))


def write_mind(folder: Path, impressions: int) -> Path:
    """37 candidates to an impression, one history of 33 clicks to a user, and news rows of 800 bytes."""
    items = min(104_000, round(impressions * 65 / 230))
    ids = pl.Series([f"N{n}" for n in range(items)])
    marked, words = pl.concat([ids + "-0", ids + "-1"]), np.array(SAMPLE_NEWS.read_text("utf-8").split())
    titles = (" ".join(rng.choice(words, rng.integers(5, 16))) for _ in ids)
    rest = "\t".join(["word " * 40, "url", "x" * 280, "x" * 280])
    news = "".join(f"N{n}\tsection{n % 18}\tus\t{title}\t{rest}\n" for n, title in enumerate(titles))

    def joined(names: pl.Series, lengths: np.ndarray, clicks: float) -> pl.Series:
        picks = popular(items, lengths.sum()) + items * (rng.random(lengths.sum()) < clicks)
        return pl.Series(Ragged.from_lengths(names.gather(picks).to_arrow(), lengths).to_arrow()).list.join(
            " "
        )

    histories = joined(ids, rng.geometric(1 / 34, impressions // 3) - 1, 0)
    for split, share in (("train", 0.7), ("dev", 0.3)):
        (folder / split).mkdir()
        (folder / split / "news.tsv").write_text(news)
        with (folder / split / "behaviors.tsv").open("wb") as file:
            for rows in blocks(round(share * impressions)):
                seconds = pl.Series(1_573_257_600 + rng.integers(0, 6 * 86400, len(rows)))
                users = rng.integers(0, len(histories), len(rows))
                table = {
                    "id": rows + 1,
                    "user": "U" + pl.Series(users).cast(pl.String),
                    "time": pl.from_epoch(seconds).dt.strftime("%-m/%-d/%Y %-I:%M:%S %p"),
                    "history": histories.gather(users),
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
    """150 ratings to a user on average and tens of thousands at most, as in MovieLens, in no order."""
    films = 60_000
    titles = [f'Film, number "{n}"' for n in range(films)]
    pl.DataFrame({"movieId": range(films), "title": titles}).write_csv(folder / "movies.csv")
    activity = np.cumsum(rng.lognormal(sigma=1.3, size=max(ratings // 150, 1)))
    with (path := folder / "ratings.csv").open("wb") as file:
        for rows in blocks(ratings):
            table = {
                "userId": np.searchsorted(activity, activity[-1] * rng.random(len(rows))),
                "movieId": popular(films, len(rows)),
                "rating": rng.integers(1, 11, len(rows)) / 2,
                "timestamp": rng.integers(8 * 10**8, 17 * 10**8, len(rows)),
            }
            pl.DataFrame(table).write_csv(file, include_header=bool(rows[0] == 0))
    return path
