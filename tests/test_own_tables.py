"""`dataset: tables`, on fixtures written for these tests."""

import csv
import gzip
import io
import json
from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from once.training.impressions import Impressions

from once.config.params import resolve
from once.config.training import TrainPlan
from once.data.files import lines
from once.data.files.delimited import records
from once.data.sets import own_tables_reader as own_tables
from once.errors import OnceError
from once.steps.ingest import read_dataset
from once.steps.trained import read_additions
from once.workspace.paths import INGEST, read_plan

TITLES = ["NA", "null", 'The 12" Single', "Commas, and; more", '"Quoted" at first', "Amélie", "{title} %s"]
IDS = ["007", "7", *map(str, range(100, 128))]
ITEMS = [["movieId", "title", "genres"]] + [[name, f"Film {name}", "Drama|War"] for name in IDS]
for row, title in zip(ITEMS[1:], TITLES, strict=False):
    row[1] = title
START, RNG = datetime(2024, 1, 3, 9), np.random.default_rng(0)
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


def read(folder, files=None, **overrides):
    folder.mkdir(exist_ok=True)
    for name, content in (
        {"movies.csv": text(ITEMS), "ratings.csv": text(ratings())} | (files or {})
    ).items():
        if content is not None:
            (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    dataset = resolve(
        {"dataset": "tables", "source": str(folder), "augment": "none", "overrides": {"dataset": overrides}}
    ).dataset
    return read_dataset(dataset)


def assert_same(one, other):
    """An impression's id is its line, which may differ."""
    assert one.items.equals(other.items) and one.users.equals(other.users)
    assert one.impressions.drop("impression_id").equals(other.impressions.drop("impression_id"))


def parquet(rows, **types):
    pl.DataFrame(rows[1:], rows[0], orient="row").cast(types).write_parquet(file := io.BytesIO())
    return file.getvalue()


def json_lines(rows):
    return "\n".join(json.dumps(dict(zip(rows[0], row, strict=True))) for row in rows[1:])


def test_usual_names_need_no_configuration(tmp_path):
    tables, notes = read(tmp_path)
    titles = dict(tables.items.select("item_id", "title").iter_rows())
    assert titles == {row[0]: row[1] for row in ITEMS[1:]}
    assert notes["lowest_positive_rating"] == 3.5
    assert tables.impressions.height + notes["not_positive"] == notes["interactions"] == len(EVENTS)
    assert resolve({"dataset": "tables", "source": str(tmp_path)}).dataset.domain == "movie"


SAVED = {
    "bom and crlf": lambda rows: "\ufeff" + text(rows, lineterminator="\r\n"),
    "old mac": lambda rows: text(rows, lineterminator="\r"),
    "blank lines": lambda rows: "\n" + text(rows, lineterminator="\n \n") + ",,\n",
    "semicolons": lambda rows: "sep=;\n" + text(rows, delimiter=";"),
    "tabs": lambda rows: text(rows, delimiter="\t"),
    "title above": lambda rows: "Movie ratings, by user\nUser:,someone\n\n" + text(rows),
    "all quoted": lambda rows: text(rows, quoting=csv.QUOTE_ALL),
    "trailing separator": lambda rows: text([[*row, ""] for row in rows]),
    "other case and order": lambda rows: text(
        [row[::-1] for row in [[f" {name.upper()}" for name in rows[0]], *rows[1:]]]
    ),
    "backslashes": lambda rows: text(rows, quoting=csv.QUOTE_ALL, doublequote=False, escapechar="\\"),
    "unescaped quotes": lambda rows: "".join("\t".join(row) + "\n" for row in rows),
}


@pytest.mark.parametrize("form", SAVED)
def test_files_as_people_save_them(tmp_path, form):
    files = {"movies.csv": SAVED[form](ITEMS), "ratings.csv": SAVED[form](ratings())}
    assert_same(read(tmp_path / "a folder [2]", files)[0], read(tmp_path / "clean")[0])


@pytest.mark.parametrize(
    "files",
    [
        {
            "Movies.TSV": text(ITEMS, delimiter="\t"),
            "RATINGS.csv.gz": gzip.compress(text(ratings()).encode()),
        },
        {
            "items.jsonl": json_lines(ITEMS),
            "interactions.jsonl": json_lines(ratings(datetime.timestamp, float)),
        },
        {"books.parquet": parquet(ITEMS), "ratings.parquet": parquet(ratings(lambda time: time, float))},
    ],
)
def test_other_formats(tmp_path, files):
    assert_same(
        read(tmp_path / "[a]", {"movies.csv": None, "ratings.csv": None} | files)[0], read(tmp_path / "b")[0]
    )


@pytest.mark.parametrize(
    "spelling",
    [
        "%d/%m/%Y %H:%M",
        "%m/%d/%Y %I:%M %p",
        "%d.%m.%Y %H:%M",
        "%d/%m/%y %H:%M",
        "%d %b %Y %H:%M",
        "%Y-%m-%dT%H:%M:%S.%fZ",
        "%Y/%m/%d %H:%M:%S+02:00",
        "%Y%m%d%H",
    ],
)
def test_other_spellings_of_time(tmp_path, spelling):
    rows = ratings(lambda time: time.strftime(spelling), lambda rating: str(rating).replace(".", ","))
    assert_same(read(tmp_path / "a", {"ratings.csv": text(rows, delimiter=";")})[0], read(tmp_path / "b")[0])


def test_a_date_column_and_a_time_column_are_joined(tmp_path):
    rows = [
        [*row[:3], *row[3].split()] for row in ratings(header=("reviewerID", "asin", "overall", "date time"))
    ]
    assert_same(read(tmp_path / "a", {"ratings.csv": text(rows)})[0], read(tmp_path / "b")[0])


def test_row_order_stands_in_for_time(tmp_path):
    assert_same(
        read(tmp_path / "a", {"ratings.csv": text(row[:3] for row in ratings())})[0], read(tmp_path / "b")[0]
    )


def test_params_name_files_columns_and_fields(tmp_path):
    files = {
        "cat.csv": text([["code", "Caption", "Made by"], *ITEMS[1:]]),
        "who.csv": text(
            ratings(
                lambda time: f"{time:%H h %j %Y}".replace(" h", ":00"), header=("who", "what", "mark", "when")
            )
        ),
    }
    columns = {
        "user": "who",
        "item": "what",
        "rating": "mark",
        "time": "when",
        "id": "code",
        "title": "caption",
    }
    named = {"items": "cat.csv", "interactions": "who.csv", "columns": columns, "time_format": "%H:%M %j %Y"}
    tables, _ = read(tmp_path / "a", files, fields=["title", "made by"], **named)
    assert tables.items["made by"].unique().to_list() == ["Drama|War"]
    assert tables.impressions.equals(read(tmp_path / "b")[0].impressions)


@pytest.mark.parametrize(("scale", "lowest"), [(range(1, 6), 4), (range(11), 7), ((0, 1), 1), ((-1, 1), 1)])
def test_the_top_40_percent_of_the_scale_is_positive(tmp_path, scale, lowest):
    rows = ratings()
    for n, row in enumerate(rows[1:]):
        row[2] = scale[n % len(scale)]
    assert read(tmp_path, {"ratings.csv": text(rows)})[1]["lowest_positive_rating"] == lowest


def test_views_are_all_positive_and_clicks_bring_their_own_negatives(tmp_path):
    views = text(row[:2] for row in ratings())
    assert read(tmp_path, {"ratings.csv": views})[0].impressions.height == len(EVENTS)
    clicks = ratings(number=lambda rating: str(rating > 3), header=("user", "item", "Clicked", "time"))
    tables, _ = read(tmp_path, {"ratings.csv": text(clicks)})
    skipped = {(user, item) for user, item, rating, _ in EVENTS if rating <= 3}
    negatives = (
        tables.impressions.explode("candidates", "labels").filter(labels=0).select("user", "candidates")
    )
    assert {
        (tables.users["user_id"][u], tables.items["item_id"][i]) for u, i in negatives.iter_rows()
    } <= skipped


def edited(rows, line, column, value):
    rows = [list(row) for row in rows]
    rows[line - 1][column] = value
    return text(rows)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (
            {"ratings.csv": text(ratings(lambda t: f"{1 + t.day % 12}/{t.month}/2024"))},
            r"line 2: .*day first or month first",
        ),
        ({"ratings.csv": edited(ratings(), 9, 3, "soon")}, "ratings.csv, line 9: 'soon' is not a time"),
        ({"ratings.csv": edited(ratings(), 9, 3, "")}, "line 9: its time is empty"),
        ({"ratings.csv": edited(ratings(), 5, 2, "NaN")}, "line 5: the rating 'NaN' is not a number"),
        ({"ratings.csv": edited(ratings(), 5, 2, "9999")}, "line 5: the rating 9999 stands apart"),
        (
            {"ratings.csv": edited(ratings(number=lambda r: {1: 2, 3: 3, 3.5: 4, 5: 5}[r]), 6, 2, "-1")},
            "line 6: the rating -1 stands apart",
        ),
        ({"ratings.csv": edited(ratings(), 1, 2, "event")}, "is event its click column"),
        ({"ratings.csv": edited(ratings(), 1, 3, "rated_on")}, "is rated_on its time column"),
        (
            {"movies.csv": 'id,title,genre\ndune,"Dune,SF\nruler,The 12",Comedy\n'},
            "line 2: a quote opens here and closes on line 3",
        ),
        ({"ratings.csv": edited(ratings(), 7, 0, "")}, "line 7: its userId is empty"),
        ({"ratings.csv": edited(ratings(), 1, 3, "viewed_at")}, "is viewed_at its time column"),
        ({"ratings.csv": edited(ratings(), 1, 3, "click")}, "both ratings .* and clicks"),
        (
            {"ratings.csv": text(ratings()) + "u1,7\n"},
            "line 122: it has 2 fields, and the header on line 1 has 4",
        ),
        ({"ratings.csv": text(ratings()[:1])}, "has no rows"),
        ({"ratings.csv": ""}, "ratings.csv is empty"),
        ({"ratings.csv": text(ITEMS), "movies.csv": text(ratings())}, "ratings.csv has no user column"),
        (
            {"ratings.csv": None, "ratings.csv.gz": gzip.compress(text(ratings()).encode())[:-40]},
            r"\.gz is cut off",
        ),
        (
            {"ratings.csv": None, "ratings.jsonl": json_lines(ratings())[:-9]},
            "line 120: it is not one JSON object",
        ),
        ({"ratings.csv": None, "ratings.parquet": b"PAR1 and no more"}, "not a sound Parquet file"),
        ({"clicks.csv": "user,item\n"}, "needs one interactions table"),
        ({"movies.csv": text(ITEMS[:20])}, r"ratings.csv, line \d+: \d+ of the file's 120 interactions"),
        (
            {"movies.csv": text([*ITEMS, ["7", "Other", ""]])},
            "line 32: 7 has the title 'Other' here and 'null'",
        ),
        ({"movies.csv": text(ITEMS) + "9,One, two,Drama\n"}, "line 32: it has 4 fields.*must be in quotes"),
        ({"movies.csv": text(ITEMS).encode("latin-1")}, "line 7: it is not UTF-8"),
        ({"movies.csv": edited(ITEMS, 4, 1, "long " * 30_000)}, "line 4: a field is longer than the limit"),
    ],
)
def test_one_message_names_the_file_the_line_and_the_cause(tmp_path, files, message):
    with pytest.raises(OnceError, match=message):
        read(tmp_path, files)


def test_an_endless_line_and_an_endless_history_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(own_tables, "MAX_HISTORY", 3)
    with pytest.raises(OnceError, match="passes the limit of 3 history items"):
        read(tmp_path)
    monkeypatch.setattr(lines, "BLOCK_CHARACTERS", 64)
    with pytest.raises(OnceError, match="line 122: it is longer than"):
        read(tmp_path, {"ratings.csv": text(ratings()) + "x" * 3_000_000})


def test_unknown_items_and_repeats_are_counted(tmp_path):
    rows = [*ratings(), ["u1", "gone", "5", "2024-01-01"], next(row for row in ratings() if row[2] == "5.0")]
    notes = read(tmp_path, {"ratings.csv": text(rows), "movies.csv": text([*ITEMS, ITEMS[3]])})[1]
    assert (notes["unknown_items"], notes["repeated_positives"], notes["repeated_item_rows"]) == (1, 1, 1)


def parse(content, width=3):
    return [
        cells for _, cells in records(None, enumerate(content.removesuffix("\n").split("\n"), 1), ",", width)
    ]


def test_stray_quotes_swallow_no_row():
    rows = [
        ["1", '"Open', "a"],
        ["2", "Plain", "b"],
        ["3", 'Closed 12"', "c"],
        ["4", '"Never closed', "d"],
        ["5", "x", "e"],
    ]
    assert parse("".join(",".join(row) + "\n" for row in rows)) == rows


prose = st.lists(st.sampled_from(["word", ", ", '"', "\n"]), max_size=8).map(
    lambda parts: "".join(parts) + "."
)


@given(st.lists(st.tuples(prose, prose), min_size=1, max_size=5))
def test_well_formed_csv_reads_as_written(cells):
    rows = [[str(n), *pair] for n, pair in enumerate(cells)]
    assert parse(text(rows)) == rows


def test_the_whole_pipeline_with_a_field_of_ones_own(workspace, server, tmp_path):
    read(tmp_path / "raw", {"movies.csv": text([["movieId", "title", "keys"], *ITEMS[1:]])})
    workspace.set(dataset="tables", source=tmp_path / "raw", augment="up+cg").override(
        dataset={"fields": ["title", "keys"]}
    )
    assert set(workspace.run().table("evaluate/predictions")["item_id"]) <= set(IDS)
    assert "Each title is a movie" in server.billed[0]["messages"][0]["content"]

    # A profile is hidden from the targets that it was written from.
    train = Impressions.read(INGEST, "train", read_additions(read_plan("train", TrainPlan)))
    snapshots, clicks = (
        workspace.table("ingest/users")["history"].to_list(),
        train.candidates.where(train.labels.values == 1),
    )
    inside = np.array([clicks[row][0] in snapshots[user] for row, user in enumerate(train.user)])
    assert inside.any() and np.array_equal(train.additions.topics.lengths[train.added] == 0, inside)
    history = train.readers.history
    assert history.take(np.flatnonzero(inside)).values.max() < len(IDS) <= history.values.max()


def test_real_goodbooks(real_data):
    dataset = resolve({"dataset": "tables", "source": str(real_data / "goodbooks")}).dataset
    tables, notes = read_dataset(dataset)
    assert (dataset.domain, tables.items.height, notes["interactions"]) == ("book", 10_000, 298_176)
    assert tables.impressions.height + notes["repeated_positives"] == 106_126 + 97_577
