"""What prompts see of a user: no case's own target, nobody else's rows, and not a new prompt each day."""

import re
from collections import Counter

import numpy as np
import polars as pl
import pytest

from once.data.ingested import Ingested
from test_timeline import random_log, split

SPLITS = ["time", "per-user", "leave-one-out", "cold-items"]
USERS = 12
BOOKS = 60  # of each user


def snapshots(tables):
    return {row[0]: row[1:] for row in tables.users.rows()}


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(("name", "clicks"), [*((name, False) for name in SPLITS), ("time", True)])
def test_a_case_sees_a_snapshot_only_if_all_of_it_came_before(tmp_path, name, clicks, seed):
    tables, _ = split(random_log(seed, impressions=clicks), labelled=clicks, split=name)
    tables.write(tmp_path)
    histories = tables.users["history"].to_list()
    seen = Counter()
    for part in ("train", "validation", "test"):
        cases = Ingested(tmp_path).cases(part)
        for n, informed in enumerate(cases.users.after_snapshot):
            snapshot = histories[cases.at.user[n]]
            assert informed == (set(snapshot) <= set(cases.users.history[n]))
            assert not (informed and set(cases.targets[n]) & set(snapshot))
            seen[informed] += 1
    assert seen[True] and seen[False]


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("name", SPLITS)
def test_appended_rows_change_only_their_own_users_snapshots(name, seed):
    log = random_log(seed)
    added = random_log(seed + 100).with_columns(
        user_id=pl.when(pl.col("item") % 2 == 0).then(pl.lit("u0")).otherwise(pl.lit("newcomer")),
        time=pl.col("time") + log["time"].max(),
    )
    before, after = (snapshots(split(rows, split=name)[0]) for rows in (log, pl.concat([log, added])))
    assert {user for user in after if after[user] != before.get(user)} == {"u0", "newcomer"}
    assert after["newcomer"][0]


class GrowingLog:
    """Each user reads their own books in turn, so that a prompt's titles say whom it is about."""

    def __init__(self, workspace, server, augment):
        self.workspace = workspace.set(dataset="tables", source=".", domain="book", augment=augment)
        self.server = server
        self.readers = []
        titles = [f"{user}-{n},reader {user} book {n}" for user in range(USERS) for n in range(BOOKS)]
        (workspace.root / "items.csv").write_text("\n".join(["item_id,title", *titles]))

    def append(self, readers):
        self.readers += list(readers)
        rows = [f"u{user},{user}-{self.readers[:n].count(user)},{n}" for n, user in enumerate(self.readers)]
        (self.workspace.root / "interactions.csv").write_text("\n".join(["user_id,item_id,time", *rows]))
        self.workspace.run("plan", "ingest")
        return self

    def buy(self, *stages):
        """The user of each request that these stages make."""
        paid = len(self.server.billed)
        self.workspace.run(*stages)
        prompts = [body["messages"][-1]["content"] for body in self.server.billed[paid:]]
        return [int(re.search(r"reader (\d+)", prompt)[1]) for prompt in prompts]


@pytest.mark.parametrize("seed", range(2))
def test_a_growing_log_buys_only_for_users_whose_snapshot_has_doubled(workspace, server, seed):
    rng = np.random.default_rng(seed)
    log = GrowingLog(workspace.override(augment={"generated": 1}), server, "up+cg+up_cg")
    bought = {}  # the length of the snapshot that each user's profile was written from
    for day in range(5):
        active = rng.choice(4 + 2 * day, 4, replace=False)
        log.append(rng.permutation(np.repeat(active, rng.integers(3, 9, 4))).tolist())
        halves = {user: (count + 1) // 2 for user, count in Counter(log.readers).items()}
        due = {user for user, half in halves.items() if half > 2 * bought.get(user, 0)}
        assert sorted(log.buy("profile")) == sorted(due)
        assert set(log.buy("generate", "chain")) <= due <= set(active)
        assert workspace.table("profile/profiles").height == len(halves)
        bought |= {user: halves[user] for user in due}
    assert any(halves[user] > bought[user] for user in halves) and len(server.billed) > len(halves)


def test_replies_to_half_of_the_training_positives_are_kept(workspace, server):
    """The first release asked about those, and so about no user who came after the cut."""
    log = GrowingLog(workspace, server, "up").append([*range(10)] * 20 + [10, 11] * 5)
    users = workspace.table("ingest/users")
    trained = workspace.table("ingest/interactions").filter(split="train")["user"]
    halves = pl.Series((np.bincount(trained, minlength=USERS) + 1) // 2)
    released = users.with_columns(pl.col("history").list.head(pl.lit(halves)), shortest=halves)
    assert (released["history"].list.len() < users["history"].list.len()).all()
    released.write_parquet("data/ingest/users.parquet")
    assert sorted(log.buy("profile")) == [*range(10)]
    profiles = workspace.table("profile/profiles")
    assert sorted(log.buy("ingest", "profile")) == [10, 11]
    assert (
        workspace.table("profile/profiles").filter(~pl.col("user_id").is_in(["u10", "u11"])).equals(profiles)
    )
