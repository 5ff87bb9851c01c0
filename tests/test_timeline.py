"""Splitting a log: seeded properties of every split, and each one's own rule."""

import logging
from collections import Counter
from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest

from once.arrays.ragged import PairSet
from once.config.params import resolve
from once.data.events import Events
from once.data.negatives import draw_untouched
from once.data.schema import SPLITS
from once.data.timeline import split_events
from once.errors import OnceError
from plain_log import cases_of

IDS = [f"{n:03}" for n in range(150)]  # so that an item's row is its number
START = datetime(2024, 1, 1)


def split(log, *, labelled=False, repeats=False, ids=IDS, **settings):
    """`log` has user_id, and `item`: an index into `ids`."""
    items = pl.DataFrame({"item_id": ids, "title": ""})
    log = log.with_columns(item_id=items["item_id"].gather(log["item"]))
    dataset = resolve({"dataset": "tables", "overrides": {"dataset": {"negatives": 5} | settings}}).dataset
    return split_events(Events.from_frames(items, log, labelled=labelled, repeats=repeats), dataset)


def random_log(seed, *, impressions=False):
    """With repeats and dislikes, and with anything from few to many ties in time."""
    rng = np.random.default_rng(seed)
    size = int(rng.integers(300, 600))
    log = pl.DataFrame(
        {
            "user_id": [f"u{user}" for user in rng.integers(0, rng.integers(3, 25), size)],
            "item": rng.integers(0, len(IDS), size),
            "time": rng.integers(0, rng.choice([20, 10**6]), size),
            "positive": rng.random(size) < 0.5,
        }
    )
    if impressions:  # which overlap in time
        return log.with_columns(impression=(pl.col("time").rank("dense") + rng.integers(0, 4, size)) // 5)
    return log


def sequences(*users):
    """A log with no time, grouped by user."""
    rows = [(f"u{user:03}", item) for user, items in enumerate(users) for item in items]
    return pl.DataFrame(rows, ["user_id", "item"], orient="row")


def splits_by_user(tables):
    rows = tables.interactions.collect()
    return rows.group_by("user", maintain_order=True).agg("split")["split"].to_list()


def plainly_sorted(log, *, repeats):
    """Each row with its line, in the order of interactions.parquet, and whether it is a positive there."""
    rows = sorted(log.with_row_index("line", 1).to_dicts(), key=lambda row: (row["user_id"], row["time"]))
    liked = set()
    for row in rows:
        pair = (row["user_id"], row["item"])
        row["liked"] = row["positive"]
        row["positive"] = row["liked"] and (repeats or pair not in liked)
        if row["liked"]:
            liked.add(pair)
    return rows


def assert_every_row_is_kept(tables, rows):
    kept = tables.interactions.collect()
    kept = kept.with_columns(user=tables.users["user_id"].gather(kept["user"]))
    assert kept.select("user", "item", "time", "positive").rows() == [
        (row["user_id"], row["item"], row["time"], row["positive"]) for row in rows
    ]
    for row, name in zip(rows, kept["split"], strict=True):
        row["split"] = name
    for user, snapshot, events in tables.users.select("user_id", "history", "events").rows():
        own = [row for row in rows if row["user_id"] == user]
        liked = [n for n, row in enumerate(own) if row["positive"]]
        usable = [n for n in liked if tables.manifest["split"] == "time" or own[n]["split"] == "train"]
        taken = usable[: (len(liked) + 1) // 2]
        assert snapshot == [own[n]["item"] for n in taken] and events == max(taken, default=-1) + 1


@pytest.mark.parametrize("name", ["time", "per-user", "leave-one-out", "cold-items"])
@pytest.mark.parametrize("seed", range(8))
def test_no_split_of_a_log_leaks_a_target_or_loses_a_row(seed, name):
    log = random_log(seed)
    repeats = seed % 4 == 3
    tables, _ = split(log, split=name, seed=seed, repeats=repeats)
    assert tables.cases.equals(split(log, split=name, seed=seed, repeats=repeats)[0].cases)
    rows = plainly_sorted(log, repeats=repeats)
    assert_every_row_is_kept(tables, rows)

    held_out = [n for n, row in enumerate(rows) if row["positive"] and row["split"] != "train"]
    assert sorted(tables.cases["end"]) == held_out
    for case in cases_of(tables).to_dicts():
        target = rows[case["end"]]
        own = [n for n, row in enumerate(rows) if row["user_id"] == target["user_id"]]
        assert (case["start"], case["split"], case["case_id"]) == (
            own[0],
            target["split"],
            str(target["line"]),
        )
        assert case["targets"] == case["shown"][:1] == [target["item"]]
        assert case["labels"] == [1] + [0] * (len(set(case["shown"])) - 1)
        assert case["tied"] == (case["end"] > own[0] and rows[case["end"] - 1]["time"] == target["time"])
        if not repeats:
            assert target["item"] not in case["history"]
            assert not set(case["shown"][1:]) & {rows[n]["item"] for n in own}

    if name == "cold-items":
        hidden = dict(tables.hidden.rows())
        assert Counter(hidden.values()) == {"validation": 8, "test": 8}
        assert all(row["split"] == hidden.get(row["item"], "train") for row in rows)
        assert all(
            hidden[item] == part for part, item in tables.cases.explode("shown")["split", "shown"].rows()
        )
    else:
        assert tables.hidden.is_empty()
        assert all(names == sorted(names, key=SPLITS.index) for names in splits_by_user(tables))
    if name == "time":
        train, validation, test = (
            [row["time"] for row in rows if row["split"] == part] for part in SPLITS[:3]
        )
        assert max(train) < min(validation) <= max(validation) < min(test)


@pytest.mark.parametrize("name", ["time", "per-user", "leave-one-out"])
@pytest.mark.parametrize("seed", range(8))
def test_no_split_of_a_click_log_leaks_a_target_or_loses_a_row(seed, name):
    together = "impression" if seed % 2 else "time"
    log = random_log(seed, impressions=together == "impression")
    tables, notes = split(log, labelled=True, split=name, cases=3)
    rows = plainly_sorted(log, repeats=False)
    assert_every_row_is_kept(tables, rows)
    assert tables.manifest["kind"] == "impressions"
    assert tables.cases["targets"].list.len().sum() + notes["repeated_positives"] == log["positive"].sum()

    for case in cases_of(tables).to_dicts():
        first = rows[case["end"]]
        own = [row for row in rows if row["user_id"] == first["user_id"]]
        impression = [row for row in own if row[together] == first[together]]
        if name == "time":
            impression = [row for row in impression if row["split"] == case["split"]]
        assert impression[0] is first and rows[case["start"]] is own[0]
        assert {row["split"] for row in impression} == {case["split"]}

        impression.sort(key=lambda row: row["line"])
        assert case["targets"] == [row["item"] for row in impression if row["positive"]]
        assert not set(case["targets"]) & set(case["history"])
        assert case["labels"] == [item in case["targets"] for item in case["shown"]]
        assert len(set(case["shown"])) == len(case["shown"])
        skipped = set(case["shown"]) - set(case["targets"])
        if any(not row["liked"] for row in impression):
            assert skipped == {row["item"] for row in impression if not row["liked"]} - set(case["targets"])
        else:
            assert skipped <= {
                row["item"] for row in own if not row["liked"] and row["split"] == case["split"]
            }


def test_a_click_log_keeps_the_files_order_of_what_was_shown():
    shown = [(user, visit, item) for user in range(5) for visit in range(10) for item in range(70)]
    log = pl.DataFrame(shown, ["user_id", "impression", "item"], orient="row")
    tables, _ = split(log.with_columns(positive=pl.col("item") == 3 * pl.col("impression")), labelled=True)
    for case in cases_of(tables).to_dicts():
        assert case["shown"] == list(range(70))
        assert case["history"] == list(range(0, case["targets"][0], 3))


def test_an_item_that_was_shown_and_then_clicked_is_no_negative():
    rows = [("u", item, 2 * item, False) for item in range(150)]
    rows += [("u", item, 2 * item + 1, True) for item in range(1, 150, 2)]
    log = pl.DataFrame(rows, ["user_id", "item", "time", "positive"], orient="row")
    cases = split(log, labelled=True)[0].cases
    assert set(cases.explode("shown", "labels").filter(labels=0)["shown"] % 2) == {0}


def test_leave_one_out_is_the_fields_protocol():
    log = sequences([5, 3, 9, 1, 7], [8, 2], [4, 9, 2], [6]).with_columns(positive=pl.col("item") != 1)
    tables, _ = split(log, split="leave-one-out")
    assert cases_of(tables).select("split", "history", "targets").rows() == [
        ("validation", [5, 3], [9]),
        ("validation", [4], [9]),
        ("test", [5, 3, 9], [7]),
        ("test", [4, 9], [2]),
    ]
    assert splits_by_user(tables)[1::2] == [["train", "train"], ["train"]]


def test_equal_times_keep_the_files_order_and_stay_in_one_split():
    rng = np.random.default_rng(0)
    bought = [rng.permutation(150)[:20].tolist() for _ in range(6)]
    day = pl.int_range(pl.len()).over("user_id") // 4
    tables, _ = split(sequences(*bought).with_columns(time=pl.lit(START.date()) + pl.duration(days=day)))
    assert splits_by_user(tables) == [["train"] * 12 + ["validation"] * 4 + ["test"] * 4] * 6
    assert tables.interactions.collect()["time"][0] == 1_704_067_200_000_000
    for case in cases_of(tables).to_dicts():
        position = bought[case["user"]].index(case["targets"][0])
        assert (case["history"], case["tied"]) == (bought[case["user"]][:position], position % 4 > 0)


def daily_log():
    """A hundred days, with an event on each."""
    days = np.random.default_rng(0).permutation(100)
    return pl.DataFrame(
        {"user_id": days % 2, "item": days, "time": [START + timedelta(int(n)) for n in days]}
    )


@pytest.mark.parametrize(
    ("settings", "sizes"),
    [
        ({}, [80, 10, 10]),
        ({"cuts": [0.5, 0.7]}, [50, 20, 30]),
        ({"cuts": [0.5, 0.7], "split": "per-user"}, [50, 20, 30]),
        ({"cuts": ["2024-02-01", "2024-03-01"]}, [31, 29, 40]),
        ({"cuts": ["2024-02-01 00:00:01", "2024-03-01T01:00+01:00"], "split": "per-user"}, [32, 28, 40]),
    ],
)
def test_cuts_are_shares_or_dates(settings, sizes):
    assert split(daily_log(), **settings)[0].periods["events"].to_list() == sizes


def test_shares_hold_among_short_histories_and_every_user_trains():
    rng = np.random.default_rng(0)
    tables, _ = split(sequences([1], *(rng.permutation(150)[:4] for _ in range(999))))
    assert tables.periods["users"][0] == 1000
    assert tables.periods["events"].to_numpy() / 3997 == pytest.approx([0.8, 0.1, 0.1], abs=0.01)


def test_cases_are_a_seeded_sample():
    every, some, others = (
        set(split(random_log(1), **settings)[0].cases["split", "case_id"].rows())
        for settings in ({"cases": None}, {"cases": 7}, {"cases": 7, "seed": 1})
    )
    assert some < every and others < every and some != others
    assert Counter(name for name, _ in some) == {"validation": 7, "test": 7}


def listened():
    rng = np.random.default_rng(0)
    return [rng.permutation(150)[:12].tolist() for _ in range(50)]


@pytest.mark.parametrize(
    ("spelling", "key"),
    [("{}", int), ("{}", str), ("{}", lambda n: -n), ("band{}", int), ("{:04}", int), ("{}.5", int)],
)
def test_rows_merely_sorted_by_item_get_a_seeded_order(spelling, key):
    ids = [spelling.format(n) for n in range(150)]
    log = sequences(*(sorted(items, key=key) for items in listened()))
    tables, notes = split(log, ids=ids)
    assert tables.manifest["split"] == "per-user" and "merely sorted by item" in notes["order"]
    assert tables.periods["users"][0] == 50

    keys = [key(ids.index(name)) for name in tables.items["item_id"]]
    cases = cases_of(tables).select("targets", "history").rows()
    above = [keys[target] > keys[item] for (target,), history in cases for item in history]
    assert np.mean(above) == pytest.approx(0.5, abs=0.1)
    assert not tables.cases.equals(split(log, ids=ids, seed=1)[0].cases)


def test_a_new_user_leaves_the_others_orders_and_snapshots_alone():
    log = sequences(*map(sorted, listened()))
    assert split(log)[0].users[1:].equals(split(log.filter(pl.col("user_id") != "u000"))[0].users)


def test_what_the_order_of_rows_without_a_time_stands_for():
    log = sequences(*listened())
    turn = pl.int_range(pl.len()).over("user_id")
    for rows, name, keeps_order in (
        (log, "per-user", True),
        (log.sort(turn >= 8, maintain_order=True), "per-user", True),  # a train file, and then a test file
        (log.sort(turn, maintain_order=True), "time", True),
        (log.sort(turn // 4, maintain_order=True), "time", True),  # in bursts
        (log.sort("item", maintain_order=True), "per-user", False),
    ):
        tables, _ = split(rows)
        kept = tables.interactions.collect()
        assert tables.manifest["split"] == name and kept["time"].null_count() == kept.height
        assert kept["item"].equals(rows.sort("user_id", maintain_order=True)["item"]) == keeps_order
        assert not tables.cases["tied"].any()


def test_a_line_that_lists_several_events_gives_each_case_its_own_id():
    items = pl.DataFrame({"item_id": IDS, "title": ""})
    read = Events.from_frames(items, sequences(*listened()).with_columns(item_id=pl.lit("000")), repeats=True)
    events = read.events.with_columns(pl.col("line") // 6, item=pl.col("line").cast(pl.Int32) % 150)
    cases = split_events(Events(read.items, events), resolve({"dataset": "tables"}).dataset)[0].cases
    assert cases.n_unique(["split", "case_id"]) == cases.height


@pytest.mark.parametrize(
    ("log", "settings", "message"),
    [
        (random_log(0).with_columns(time=1), {}, "three different times, and this log has 1.*per-user"),
        (random_log(0).with_columns(positive=False), {}, "interactions is a positive"),
        (random_log(0), {"cuts": ["2024-01-01", "2024-02-01"]}, "the interactions have no dates"),
        (
            daily_log(),
            {"cuts": ["2024-02-01", "2025-01-01"]},
            "from 2024-01-01.* to 2024-04-09.*none for test",
        ),
        (daily_log(), {"cuts": [80, 90]}, "neither two rising shares"),
        (daily_log(), {"cuts": [0.9, 0.8]}, "neither two rising shares"),
        (daily_log(), {"cuts": ["2024-03-01", "2024-02-01"]}, "nor two rising dates"),
        (daily_log(), {"cuts": ["1/2/2024", "1/3/2024"]}, "'1/2/2024' is not a date like"),
        (daily_log(), {"cuts": [0.5, 0.6], "split": "leave-one-out"}, "cuts is for the splits time and"),
        (daily_log(), {"split": "random"}, "dataset.split is 'random'.*leave-one-out"),
        (sequences([2, 1], [3, 4]), {"split": "leave-one-out"}, "none for validation.*three positives"),
        (sequences(*map(sorted, listened())), {"split": "time"}, "no time and are merely sorted"),
        (sequences([2, 1, 3]), {"split": "cold-items", "ids": IDS[:29]}, "29 items leave too few"),
        (random_log(0), {"split": "cold-items", "labelled": True}, "this is a click log"),
        (sequences([2, 1, 3]), {"split": "leave-one-out"}, "users touched every item"),
    ],
)
def test_a_split_that_cannot_be_used_says_why(log, settings, message):
    with pytest.raises(OnceError, match=message):
        split(log, **settings)


def test_draws_follow_popularity_and_stop_short_when_little_is_untouched():
    touched = PairSet(np.array([0, 1, 1]), np.array([0, 0, 1]))
    pool = np.repeat([0, 1, 2], [4, 3, 1])
    drawn = draw_untouched(np.zeros(8000, int), 1, pool, touched, np.random.default_rng(0))
    assert np.bincount(drawn.values) / 8000 == pytest.approx([0, 0.75, 0.25], abs=0.02)
    assert draw_untouched(np.array([1]), 3, pool, touched, np.random.default_rng(0)).values.tolist() == [2]


def test_files_sorted_by_user_and_item_train_every_user(workspace, caplog):
    caplog.set_level(logging.INFO, "once")
    bands = pl.DataFrame({"item_id": range(150), "title": [f"Band {n}" for n in range(150)]})
    bands.write_csv(workspace.root / "items.csv")
    sequences(*map(sorted, listened())).rename({"item": "item_id"}).write_csv(workspace.root / "log.csv")
    workspace.set(dataset="tables", source=".").run("plan", "ingest")
    assert workspace.table("ingest/interactions").filter(split="train")["user"].n_unique() == 50
    assert "merely sorted by item" in caplog.text and "split: per-user" in caplog.text


@pytest.mark.parametrize(("name", "resolved"), [("books-log", "per-user"), ("goodbooks", "time")])
def test_real_logs_without_a_time_keep_their_order(real_data, name, resolved):
    settings = {"dataset": "tables", "source": str(real_data / name), "overrides": {"dataset": {"cases": 9}}}
    dataset = resolve(settings).dataset
    tables, notes = split_events(dataset.read(dataset.files()), dataset)
    assert tables.manifest["split"] == resolved and "seeded" not in notes["order"]
