"""Titles and categories as people write them."""

import pyarrow as pa
import pytest

from once.serving.categories import CategoryIndex
from once.serving.titles import TitleIndex

TITLES = [
    "Godfather, The (1972)",
    "Godfather: Part II, The (1974)",
    "Hamlet (1996)",
    "Hamlet (1990)",
    "Amélie (2001)",
    "The Hunger Games (The Hunger Games, #1)",
    "Harry Potter and the Chamber of Secrets",
    "Harry Potter and the Goblet of Fire",
    "Toy Story 2",
    "Pride & Prejudice",
    "Vitamin C serum",
    "Alien: Covenant",
    "Dune Messiah",
]


@pytest.mark.parametrize(
    ("typed", "kind", "rows"),
    [
        ("The Godfather", "clear", [0]),
        ("godfather 1972", "clear", [0]),
        ("The Godfather: Part II", "clear", [1]),
        ("The Godfathr", "clear", [0]),
        ("Pride and Prejudicee", "clear", [9]),
        ("rPide and Prejudice", "clear", [9]),
        ("Harry Potter and the Goblet of Fife", "clear", [7]),
        ("Hamlet", "namesakes", [2, 3]),
        ("Hamlet (1990)!", "clear", [3]),
        ("amelie", "clear", [4]),
        ("Hunger Games", "clear", [5]),
        ("Harry Potter and the Chamber", "clear", [6]),
        ("Harry Potter", "beginnings", [6, 7]),
        ("Toy Story", "beginnings", [8]),
        ("Pride and Prejudice", "clear", [9]),
        ("Alien", "beginnings", [11]),
    ],
)
def test_a_near_miss_is_matched_only_when_that_is_clear(typed, kind, rows):
    found = TitleIndex(TITLES, range(len(TITLES))).near(typed)
    assert (found.kind, found.rows) == (kind, rows)


@pytest.mark.parametrize(
    "typed", ["Hamlet (1948)", "Toy Story 3", "Vitamin E serum", "Dune", "Hamlets", "?!"]
)
def test_another_work_is_not_matched(typed):
    assert not TitleIndex(TITLES, range(len(TITLES))).near(typed).rows


def test_an_item_is_in_each_category_that_its_string_names():
    strings = ["Drama|Comedy", "Books, Health, Mind & Body", "drama", None, "Melodrama", "Health"]
    index = CategoryIndex(pa.chunked_array([strings]))

    def members(*names):
        return index.members(names).nonzero()[0].tolist()

    assert members("DRAMA") == [0, 2]
    assert members("Comedy", "Health") == [0, 1, 5]
    assert members("Health, Mind & Body") == [1]
    assert members("Drama|Comedy") == [0]
    assert members("Dram") == members("") == members() == []
    assert index.examples("Dramma")[0] == "drama"
