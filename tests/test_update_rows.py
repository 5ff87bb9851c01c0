"""Rows that come after training are read as those of training were."""

from datetime import UTC, datetime

import polars as pl
import pytest

from once.config.params import resolve
from once.data.sets.own_tables.later import read_later_events, read_later_items
from once.data.sets.own_tables.reader import read_sources
from once.data.sets.own_tables.rules import Rules
from once.errors import OnceError

ITEMS = pl.DataFrame({"sku": [f"i{n}" for n in range(9)], "name": [f"thing {n}" for n in range(9)]})
PAIRS = [f"u{n % 7},i{n % 9}" for n in range(60)]


@pytest.fixture
def later(tmp_path):
    """Reads `rows` by the rules that a log of PAIRS with these further `cells` settles."""

    def write(name, header, lines):
        (tmp_path / name).write_text("\n".join([header, *lines] if header else lines) + "\n")
        return tmp_path / name

    def read(header, cells, rows, /, **settings):
        dataset = resolve({"dataset": "tables", "source": ".", "overrides": {"dataset": settings}}).dataset
        first = write("first.csv", header, [f"{pair},{cells(n)}" for n, pair in enumerate(PAIRS)])
        rules = Rules.model_validate(read_sources({"items": ITEMS, "interactions": first}, dataset).rules)
        source = write("later.csv", header, rows) if isinstance(rows, list) else rows
        return read_later_events(source, rules, ITEMS["sku"], timed=True)

    return read


def rating(n):
    return 1 + n % 5


def moment(*parts):
    return int(datetime(*parts, tzinfo=UTC).timestamp()) * 10**6


def test_a_day_of_low_ratings_does_not_shrink_the_scale(later):
    events = later("user,sku,rating", rating, ["a,i1,1", "a,i2,3"])
    assert events.select("user_id", "item", "liked").rows() == [("a", 1, False), ("a", 2, False)]


def test_a_frame_with_integer_ids_is_read_like_a_file(later):
    frame = pl.DataFrame({"rating": [4, 3], "sku": ["i3", "i4"], "user": [7, 8], "unused": ["x", "y"]})
    assert later("user,sku,rating", rating, frame).rows() == [("7", 3, None, True), ("8", 4, None, False)]


def test_a_day_need_not_hold_every_event_type(later):
    events = {"positive": ["like"], "negative": ["unlike"]}
    kinds = ("like", "unlike", "view")
    read = later("user,sku,event", lambda n: kinds[n % 3], ["a,i1,Unlike", "a,i2,view"], events=events)
    assert read.select("item", "liked").rows() == [(1, False)]


@pytest.mark.parametrize(("spelling", "wanted"), [("{day}/01/2024", (2, 3)), ("01/{day}/2024", (3, 2))])
def test_an_ambiguous_date_is_read_as_those_of_training(later, spelling, wanted):
    events = later("user,sku,date", lambda n: spelling.format(day=f"{1 + n // 2:02}"), ["a,i1,03/02/2024"])
    assert events["time"].to_list() == [moment(2024, *wanted)]


def test_times_that_were_plain_numbers_stay_numbers(later):
    assert later("user,sku,timestamp", lambda n: n, ["a,i1,45000"])["time"].to_list() == [45000]


def test_one_row_without_a_header_is_a_row(later):
    events = later(None, rating, ["a,i1,5"], header=["user", "sku", "rating"])
    assert events.rows() == [("a", 1, None, True)]


def test_a_file_with_only_its_header_has_no_events(later):
    assert later("user,sku,rating", rating, []).is_empty()


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (pl.DataFrame({"user": ["a"], "sku": ["i1"]}), "has no column rating"),
        ([",i1,5", ",i2,5"], "No row of .* has a user"),
        (["a,i1,5", "a,i99,5"], r"line 3: 1 of 2 .* such as 'i99'\. Give those items too"),
        (["a,i1,5", "a,i2,5", "a,i3,good"], "line 4.* not a number"),
    ],
)
def test_rows_that_cannot_be_read_alike_are_refused(later, rows, message):
    with pytest.raises(OnceError, match=message):
        later("user,sku,rating", rating, rows)


def test_without_rules_a_rating_cannot_pass_for_a_like():
    rows = {"user_id": ["a"], "item_id": ["i1"]}
    assert read_later_events(rows, None, ITEMS["sku"], timed=False).rows() == [("a", 1, None, True)]
    with pytest.raises(OnceError, match="what rating means"):
        read_later_events(rows | {"rating": [1]}, None, ITEMS["sku"], timed=False)


def test_items_are_cleaned_and_keep_their_vectors():
    rows = {"id": [7], "title": ["  A <b>bold</b> move "], "vector": [[0.5, 1.0]]}
    items = read_later_items(rows, None, ["title"])
    assert items.select("item_id", "title", "vector").rows() == [("7", "A bold move", [0.5, 1.0])]
