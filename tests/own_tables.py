"""Small tables of one's own, and ways to save and read them."""

import csv
import io
import json
from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
import xlsxwriter
import yaml

from once.config.params import resolve
from once.errors import OnceError

TITLES = ["NA", "null", 'The 12" Single', "Commas, and; more", '"Quoted" at first', "Amélie", "{title} %s"]
IDS = ["007", "7", *map(str, range(100, 128))]
ITEMS = [["movieId", "title", "genres"]] + [[name, f"Film {name}", "Drama|War"] for name in IDS]
for row, title in zip(ITEMS[1:], TITLES, strict=False):
    row[1] = title
START = datetime(2024, 1, 3, 9)
RNG = np.random.default_rng(0)
PAIRS = RNG.permutation([(user, item) for user in range(12) for item in RNG.choice(30, 10, replace=False)])
EVENTS = [
    (f"u{user}", IDS[item], float(RNG.choice([1, 3, 3.5, 5])), START + timedelta(hours=7 * n))
    for n, (user, item) in enumerate(PAIRS)
]


def ratings(
    when=lambda time: f"{time:%Y-%m-%d %H:%M:%S}",
    number=str,
    header=("userId", "movieId", "rating", "timestamp"),
):
    return [list(header)] + [[user, item, number(rating), when(time)] for user, item, rating, time in EVENTS]


def text(rows, **dialect):
    file = io.StringIO()
    csv.writer(file, **{"lineterminator": "\n"} | dialect).writerows(rows)
    return file.getvalue()


def parquet(rows, **types):
    pl.DataFrame(rows[1:], rows[0], orient="row").cast(types).write_parquet(file := io.BytesIO())
    return file.getvalue()


def json_lines(rows):
    return "\n".join(json.dumps(dict(zip(rows[0], row, strict=True))) for row in rows[1:])


def workbook(**sheets):
    with xlsxwriter.Workbook(file := io.BytesIO(), {"default_date_format": "yyyy-mm-dd"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(rows):
                sheet.write_row(number, 0, row)
    return file.getvalue()


def log(**columns):
    """The events as a CSV of `user`, `item` and `columns`: functions of a row's number, rating and time."""
    columns = {"user": lambda n, *_: EVENTS[n][0], "item": lambda n, *_: EVENTS[n][1]} | columns
    columns = {name: cell for name, cell in columns.items() if cell}
    rows = [[cell(n, *event[2:]) for cell in columns.values()] for n, event in enumerate(EVENTS)]
    return {"ratings.csv": text([list(columns), *rows])}


def dataset(folder, files=None, **overrides):
    for name, content in (
        {"movies.csv": text(ITEMS), "ratings.csv": text(ratings())} | (files or {})
    ).items():
        if content is not None:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    params = {
        "dataset": "tables",
        "source": str(folder),
        "augment": "none",
        "overrides": {"dataset": overrides},
    }
    return resolve(params).dataset


def read(folder, files=None, **overrides):
    chosen = dataset(folder, files, **overrides)
    return chosen.read(chosen.files())


def ask(folder, files=None, **overrides):
    """The message that reading stops with, and the keys that it offers to paste."""
    with pytest.raises(OnceError) as error:
        read(folder, files, **overrides)
    _, _, params = str(error.value).partition("\noverrides:\n")
    return str(error.value), yaml.safe_load(params)["dataset"] if params else None


def story(read):
    """Who met which title when, and whether they liked it."""
    events = read.events
    titles = read.items["title"].gather(events["item"])
    times = (
        events["time"].dt.replace_time_zone(None) if events["time"].dtype.is_temporal() else events["time"]
    )
    return list(zip(events["user_id"], titles, times, events["liked"], strict=True))


TITLE_OF = {row[0]: row[1] for row in ITEMS[1:]}
STORY = [(user, TITLE_OF[item], time, rating > 3) for user, item, rating, time in EVENTS]
NEITHER = {"movies.csv": None, "ratings.csv": None}
