"""`dataset: tables`: the formats of its files, and its messages about broken ones."""

import csv
import gzip
import json
import uuid
from datetime import UTC

import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from once.config.params import resolve
from once.data.files import delimited, lines
from once.data.files.candidates import read_candidates
from once.data.files.tabular import open_table
from once.data.sets.own_tables.reader import read_sources
from once.errors import OnceError
from own_tables import (
    EVENTS,
    IDS,
    ITEMS,
    NEITHER,
    STORY,
    TITLE_OF,
    ask,
    dataset,
    json_lines,
    log,
    parquet,
    ratings,
    read,
    story,
    text,
    workbook,
)


def unix(time):
    return int(time.replace(tzinfo=UTC).timestamp())


def test_usual_names_need_no_configuration(tmp_path):
    found = read(tmp_path)
    assert story(found) == STORY
    assert dict(found.items.select("item_id", "title").iter_rows()) == TITLE_OF
    assert found.events["line"].to_list() == list(range(2, len(EVENTS) + 2))
    assert found.notes["lowest_positive_rating"] == 3.5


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
    "spaces after separators": lambda rows: text(rows, quoting=csv.QUOTE_ALL).replace('","', '", "'),
    "typed header": lambda rows: text([[f"{name}:token" for name in rows[0]], *rows[1:]], delimiter="\t"),
    "a long unused cell": lambda rows: text(
        [*row, "x" * 3_000_000 if n == 5 else "notes" if n == 0 else ""] for n, row in enumerate(rows)
    ),
    "unescaped quotes": lambda rows: "".join("\t".join(map(str, row)) + "\n" for row in rows),
}


@pytest.mark.parametrize("form", SAVED)
def test_files_as_people_save_them(tmp_path, form):
    files = {"movies.csv": SAVED[form](ITEMS), "ratings.csv": SAVED[form](ratings(unix))}
    assert story(read(tmp_path / "a folder [2]", files)) == STORY


def joined(rows, separator):
    return "".join(separator.join(map(str, row)) + "\n" for row in rows)


def literals(rows):
    return "".join(f"{dict(zip(rows[0], row, strict=True))}\n" for row in rows[1:])


FORMATS = {
    "gzip": lambda: {
        "Movies.TSV": text(ITEMS, delimiter="\t"),
        "RATINGS.csv.gz": gzip.compress(text(ratings()).encode()),
    },
    "json lines": lambda: {"items.jsonl": json_lines(ITEMS), "log.jsonl": json_lines(ratings(unix, float))},
    "json array": lambda: {
        "items.json": json.dumps([dict(zip(ITEMS[0], row, strict=True)) for row in ITEMS[1:]], indent=1),
        "log.csv": text(ratings()),
    },
    "python literals": lambda: {
        "meta_Films.json.gz": gzip.compress(literals(ITEMS).encode()),
        "Films_5.json": json_lines(ratings(lambda time: unix(time) * 1000, float)),
    },
    "parquet": lambda: {
        "books.parquet": parquet(ITEMS),
        "ratings.parquet": parquet(ratings(lambda time: time, float)),
    },
    "parquet folder": lambda: {
        "items.csv": text(ITEMS),
        "log.parquet/_SUCCESS": "",
        "log.parquet/day=1/part-0.parquet": parquet(ratings()[:50]),
        "log.parquet/day=2/part-0.parquet": parquet(ratings()[:1] + ratings()[50:]),
    },
    "one workbook": lambda: {
        "shop.xlsx": workbook(
            notes=[["Exported for you"]],
            log=[["Ratings"], [], *ratings(lambda time: time, float)],
            films=ITEMS,
        )
    },
    "double colons, no header": lambda: {
        "movies.dat": joined(ITEMS[1:], "::"),
        "ratings.dat": joined(ratings(unix)[1:], "::"),
        "users.dat": "u1::F",
    },
    "bars and tabs, no header": lambda: {
        "u.item": joined(
            ([*row[:2], "01-Jan-1995", "", "http://a.example/1", 0, 1] for row in ITEMS[1:]), "|"
        ),
        "u.data": joined(ratings(unix)[1:], "\t"),
    },
    "item first, no header": lambda: {
        "items.csv": text(ITEMS),
        "ratings.csv": text([row[1], row[0], *row[2:]] for row in ratings(unix)[1:]),
    },
}


@pytest.mark.parametrize("form", FORMATS)
def test_other_formats(tmp_path, form):
    found = read(tmp_path / "[a]", NEITHER | FORMATS[form]())
    assert story(found) == STORY
    assert found.items.height == len(IDS)


@pytest.mark.parametrize("kind", ["polars", "lazy", "arrow", "pandas", "rows"])
def test_frames_read_as_files_do(tmp_path, kind):
    convert = {
        "polars": lambda frame: frame,
        "lazy": pl.DataFrame.lazy,
        "arrow": pl.DataFrame.to_arrow,
        "pandas": lambda frame: frame.to_pandas().set_index(frame.columns[0]),
        "rows": pl.DataFrame.to_dicts,
    }[kind]
    items, events = (
        convert(pl.DataFrame(rows[1:], rows[0], orient="row"))
        for rows in (ITEMS, ratings(lambda t: t, float))
    )
    assert story(read_sources({"items": items, "interactions": events}, dataset(tmp_path))) == STORY


def test_integer_ids_of_a_frame_join_a_files(tmp_path):
    (tmp_path / "items.csv").write_text("item_id,title\n7,1984\n12,Emma\n")
    events = pd.DataFrame({"user_id": [5, 5, 2**40], "item_id": [12, 7, 12]})
    for items in (str(tmp_path / "items.csv"), pd.DataFrame({"item_id": [7, 12], "title": [1984, "Emma"]})):
        found = read_sources({"items": items, "interactions": events}, dataset(tmp_path))
        assert found.items["title"].gather(found.events["item"]).to_list() == ["Emma", "1984", "Emma"]
        assert found.events["user_id"].to_list() == ["5", "5", str(2**40)]
    for items, cause in ((3, "items cannot be read as a table"), (tmp_path / "gone.csv", "no .*gone.csv")):
        with pytest.raises(OnceError, match=cause):
            read_sources({"items": items, "interactions": events}, dataset(tmp_path))


def test_binary_ids_join_their_uuids(tmp_path):
    ids = {name: uuid.uuid5(uuid.NAMESPACE_URL, name) for name in IDS}
    items = [ITEMS[0], *([str(ids[row[0]]).upper(), *row[1:]] for row in ITEMS[1:])]
    rows = [ratings()[0], *([row[0].encode(), ids[row[1]].bytes, *row[2:]] for row in ratings()[1:])]
    files = {"movies.csv": text(items), "ratings.csv": None, "ratings.parquet": parquet(rows)}
    assert story(read(tmp_path, files)) == STORY


def test_header_names_the_columns_of_a_file_that_has_none(tmp_path):
    files = {
        "movies.csv": text(row[::-1] for row in ITEMS[1:]),
        "ratings.csv": text(row[::-1] for row in ratings()[1:]),
    }
    header = {"items": ["genres", "title", "id"], "interactions": ["time", "rating", "item", "user"]}
    assert story(read(tmp_path, files, header=header)) == STORY
    message, answers = ask(tmp_path, files)
    assert "which has no header" in message
    assert story(read(tmp_path, files, **answers)) == STORY


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_asked_for_with_the_other_questions(tmp_path, encoding):
    files = {
        "movies.csv": text([["movieId", "Bezeichnung", "x"], *ITEMS[1:]], delimiter="\t").encode(encoding)
    }
    message, answers = ask(tmp_path, files)
    assert "it is not UTF-8 text" in message and "overrides.dataset.encoding" in message
    assert answers == {"encoding": {"items": encoding}, "columns": {"title": "Bezeichnung"}}
    assert story(read(tmp_path, files, **answers)) == STORY


@pytest.mark.parametrize(
    "spelling",
    [
        "%d/%m/%Y %H:%M",
        "%m/%d/%Y %I:%M %p",
        "%d.%m.%Y %H:%M",
        "%d/%m/%y %H:%M",
        "%d %b %Y %H:%M",
        "%Y-%m-%dT%H:%M:%S.%fZ",
        "%Y/%m/%d %H:%M:%S+00:00",
        "%Y%m%d%H",
        "%a %b %d %H:%M:%S +0000 %Y",
    ],
)
def test_other_spellings_of_time(tmp_path, spelling):
    rows = ratings(lambda time: time.strftime(spelling), lambda rating: str(rating).replace(".", ","))
    assert story(read(tmp_path, {"ratings.csv": text(rows, delimiter=";")})) == STORY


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
        (
            {"movies.csv": 'id,title,genre\ndune,"Dune,SF\nruler,The 12",Comedy\n'},
            "line 2: a quote opens here and closes on line 3",
        ),
        (log(rating=lambda _, rating, __: rating, click=lambda n, *_: n % 2), "both ratings .* and clicks"),
        (
            log(ts=lambda n, _, time: int(time.timestamp()) * (1000 if n == 7 else 1)),
            r"line 9: the time \d+ is in milliseconds, and most others are in seconds.*column ts",
        ),
        (log(user=lambda n, *_: f"4.0000{n % 9}E+12"), "line 2: the user 4.00000E.12 has been rounded"),
        (log(user=lambda n, *_: f"{123456789012340 + n % 9}0000"), "line 2: the user .* has been rounded"),
        (
            {"ratings.csv": edited(ratings(), 4, 1, "9,78E+12")},
            "line 4: the movieId 9,78E.12 has been rounded",
        ),
        ({"movies.csv": edited(ITEMS, 4, 0, "9.78e+12")}, "movies.csv, line 4: the movieId .* rounded"),
        ({"ratings.csv": edited(ratings(), 1, 2, "userId")}, "two columns called userId"),
        (
            {
                "ratings.csv": None,
                "ratings.xlsx": workbook(
                    a=[["user", "item"], *([1.2345678901234e18 + n * 1e5, "7"] for n in range(9))]
                ),
            },
            r"row 2: the user \d+ has been rounded",
        ),
        ({"ratings.csv": None, "ratings.xlsx": b"PK"}, "not a sound workbook"),
        (
            {"ratings.csv": None, "ratings.xlsx": workbook(a=ratings(), b=ratings())},
            "the sheets a and b have the same columns",
        ),
        (
            {"ratings.csv": text(ratings()) + "u1,7\n"},
            "line 122: it has 2 fields, and the header on line 1 has 4",
        ),
        ({"ratings.csv": text(ratings()[:1])}, "has no rows"),
        ({"ratings.csv": ""}, "ratings.csv is empty"),
        ({"ratings.csv": text(ITEMS), "movies.csv": text(ratings())}, "movies.csv has no title column"),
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


def cells(folder, content):
    (folder / "table.csv").write_text("id,title,genre\n" + content)
    table = open_table(folder / "table.csv", {"id", "title"})
    return table.read({name: name for name in table.header}).rows()


def test_stray_quotes_swallow_no_row(tmp_path):
    rows = [
        ("1", '"Open', "a"),
        ("2", "Plain", "b"),
        ("3", 'Closed 12"', "c"),
        ("4", '"Never', "d"),
        ("5", "x", "e"),
    ]
    assert cells(tmp_path, joined(rows, ",")) == [(line, *row) for line, row in enumerate(rows, 2)]


def test_backslashes_escape_quotes_and_may_end_a_cell(tmp_path):
    content = r""""1","\"D\" is, for","a"
"2","Early\","b"
"3","The \"End\"","c"
"4","A \"B\" C\","d"
"""
    assert [row[2] for row in cells(tmp_path, content)] == [
        '"D" is, for',
        "Early\\",
        'The "End"',
        'A "B" C\\',
    ]


@pytest.mark.parametrize("last", ["9,x\n", "9,x,y,z\n"])
def test_a_ragged_row_far_down_is_not_read_as_if_whole(tmp_path, monkeypatch, last):
    monkeypatch.setattr(delimited, "HEAD_CHARACTERS", 40)
    with pytest.raises(OnceError, match=r"line 32: it has \d fields"):
        cells(tmp_path, "1,a,\n" * 30 + last)


def test_a_leading_zero_far_down_is_kept(tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "HEAD_CHARACTERS", 40)
    assert cells(tmp_path, "7,a,b\n" * 30 + "007,a,b\n")[-2:] == [(31, "7", "a", "b"), (32, "007", "a", "b")]


prose = st.lists(st.sampled_from(["word", ", ", '"', "\n"]), max_size=8).map(
    lambda parts: f"a{''.join(parts)}."
)


@settings(max_examples=40, deadline=None)
@given(st.lists(st.tuples(prose, prose), min_size=1, max_size=5), st.sampled_from([8, 1000]))
def test_well_formed_csv_reads_as_written_wherever_its_blocks_end(tmp_path_factory, pairs, block):
    rows = [(str(n), *pair) for n, pair in enumerate(pairs)]
    starts = [2 + text(rows[:n]).count("\n") for n in range(len(rows))]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(lines, "BLOCK_CHARACTERS", block)
        found = cells(tmp_path_factory.mktemp("csv"), text(rows))
    assert found == [(line, *row) for line, row in zip(starts, rows, strict=True)]


def test_candidates_are_read_and_cleaned_as_items_are(tmp_path):
    (tmp_path / "new.csv").write_text(
        "ID,Name,Genres,Book-Author\n7.0,Salt &amp; <b>Pepper</b>,A|B,Someone\n"
    )
    assert read_candidates(tmp_path / "new.csv", ["category", "title", "authors", "brand"]) == [
        {"item_id": "7", "title": "Salt & Pepper", "category": "A|B", "authors": "Someone"}
    ]
    (tmp_path / "new.csv").write_text("title\nOne, two\n")
    assert read_candidates(tmp_path / "new.csv", ["title"]) == [{"title": "One, two"}]


def test_real_goodbooks(real_data):
    chosen = resolve({"dataset": "tables", "source": str(real_data / "goodbooks")}).dataset
    found = chosen.read(chosen.files())
    assert (chosen.domain, found.items.height, found.events.height) == ("book", 10_000, 298_176)
    assert found.events["liked"].sum() == 106_126 + 97_577
    assert found.notes["columns"]["authors"] == "authors"
