"""A data set is a class that its preset names: ours, or a workspace's own."""

import logging
import re
import sys
from pathlib import Path

import polars as pl
import pytest

from once.config.params import resolve
from once.data.events import Events
from once.errors import OnceError

DOCS = Path(__file__).parents[1] / "docs/data.md"


@pytest.fixture
def shop(workspace):
    """The example of docs/data.md, with 30 customers who each order one product on each of 10 days."""
    section = DOCS.read_text().partition("## A data set of your own")[2]
    module, preset = re.findall(r"```\w+\n(.*?)```", section, re.DOTALL)[:2]
    (workspace.root / "shop.py").write_text(module)
    (workspace.root / "presets/dataset").mkdir(parents=True)
    (workspace.root / "presets/dataset/shop.yaml").write_text(preset)
    products = [{"sku": f"p{n}", "name": f"Product {n}"} for n in range(60)]
    orders = [
        {
            "customer": user,
            "sku": f"p{(7 * user + 3 * day) % 60}",
            "placed": f"2024-05-{day:02}",
            "returned": False,
        }
        for user in range(30)
        for day in range(1, 11)
    ]
    pl.DataFrame(products).write_csv(workspace.root / "products.csv")
    pl.DataFrame(orders).write_csv(workspace.root / "orders.csv")
    yield workspace.set(dataset="shop", source=".")
    sys.modules.pop("shop", None)


def test_a_workspaces_own_data_set_runs_and_is_in_the_stages_key(shop, caplog):
    caplog.set_level(logging.INFO, "once")
    shop.run()
    assert shop.json("metrics.json")["top_k"]["test"]["cases"] == 30
    assert re.search(r"\ntrain +2024-05-01 00:00:00 +2024-05-08 00:00:00 +30 +240 ", caplog.text)
    assert "0 of 30 test targets (0%) tie in time" in caplog.text
    assert shop.json("data/ingest/manifest.json") == {
        "kind": "log",
        "split": "time",
        "stated_histories": False,
        "dislikes": True,
        "repeats": False,
        "rules": None,
    }

    before = shop.json("data/plan/ingest.json")
    module = shop.root / "shop.py"
    module.write_text(module.read_text() + "\nEDITED = True\n")
    assert shop.run("plan").json("data/plan/ingest.json") != before


@pytest.mark.parametrize(
    ("preset", "message"),
    [
        ("reader: shop", "needs a _target_"),
        ("_target_: shop.Store", "shop.Store cannot be imported"),
        ("_target_: pathlib.Path", "not a subclass of once.config.datasets.Dataset"),
        ("_target_: once.config.datasets.LogDataset", "lacks: files, read"),
    ],
)
def test_an_unknown_data_set_is_an_error(shop, preset, message):
    (shop.root / "presets/dataset/shop.yaml").write_text(preset)
    with pytest.raises(OnceError, match=message):
        shop.run("plan")


def test_a_data_set_with_splits_of_its_own_takes_no_other():
    with pytest.raises(OnceError, match="mind comes with its own splits"):
        resolve({"dataset": "mind", "overrides": {"dataset": {"split": "leave-one-out"}}})


@pytest.mark.parametrize(
    ("items", "interactions", "message"),
    [
        ({"item_id": [1, 1]}, {}, "item_id '1' more than once"),
        ({}, {"item_id": [1, 3]}, "1 interactions have an item_id that the items lack, such as 3"),
        ({}, {"time": [5, None]}, "1 of the interactions have no time"),
        ({}, {"time": ["May", "June"]}, "time is of type String"),
        ({}, {"positive": [5, 1]}, "positive is of type Int64"),
    ],
)
def test_plain_tables_are_checked(items, interactions, message):
    with pytest.raises(OnceError, match=message):
        Events.from_frames(
            pl.DataFrame({"item_id": [1, 2], "title": "x"} | items),
            pl.DataFrame({"user_id": "u", "item_id": [1, 2]} | interactions),
        )
