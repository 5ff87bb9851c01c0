"""A log: its users, its top-k metrics and its baselines, against plain loops."""

import math

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from once.arrays.ragged import Ragged
from once.data.examples import Cases
from once.data.log import Log
from once.data.users import Augmentations, UserBuilder
from once.evaluation.baselines.ease import Ease
from once.evaluation.baselines.neighbours import item_knn_scores, nearest_by_users
from once.evaluation.baselines.transitions import Transitions
from once.evaluation.top_k import rank_targets
from once.serving.model import Model
from once.steps.trained import read_bundle

ITEMS = 30
events = st.tuples(st.integers(0, ITEMS - 1), st.booleans())
logs = st.lists(st.lists(events, max_size=8), min_size=1, max_size=5)


def builder_of(users, history=None, repeats=False):
    items = Ragged.from_lists([[item for item, _ in user] for user in users])
    positive = np.array([liked for user in users for _, liked in user], bool)
    log = Log(items, positive, np.arange(len(positive)), np.zeros(len(positive), np.uint8))
    return UserBuilder(log, Augmentations.none(len(users)), history, repeats, dislikes=True)


def examples(users):
    """Each positive, with the events before it."""
    return [(user[:n], item) for user in users for n, (item, liked) in enumerate(user) if liked]


@given(logs, st.sampled_from([None, 1, 3]))
def test_a_history_is_the_newest_positives_before_its_target(users, limit):
    histories = Cases.of_positives(builder_of(users, limit)).users.history
    wanted = [[item for item, liked in before if liked][-(limit or 99) :] for before, _ in examples(users)]
    assert [histories[n].tolist() for n in range(len(histories))] == wanted


@given(logs, st.booleans(), st.integers(2, 50), st.integers(0, 99))
def test_the_metrics_are_those_of_a_plain_loop(users, repeats, levels, seed):
    cases = Cases.of_positives(builder_of(users, repeats=repeats))
    scores = np.random.default_rng(seed).integers(0, levels, (len(cases), ITEMS)).astype(np.float32)
    metrics = rank_targets(lambda _: scores.copy(), cases, ITEMS, None)[0].metrics()
    for n, (before, target) in enumerate(examples(users)):
        out = {item for item, _ in before} - {item for item, liked in before if liked and repeats}
        rivals = [scores[n, item] for item in range(ITEMS) if item != target and item not in out]
        first = 1 + sum(score > scores[n, target] for score in rivals)
        ranks = range(first, first + 1 + rivals.count(scores[n, target]))
        for k in (10, 20):
            assert metrics[f"recall@{k}"][n] == pytest.approx(np.mean([rank <= k for rank in ranks]))
            gains = [(rank <= k) / math.log2(1 + rank) for rank in ranks]
            assert metrics[f"ndcg@{k}"][n] == pytest.approx(np.mean(gains))


def test_the_baselines_follow_their_definitions():
    rng = np.random.default_rng(0)
    lists = [rng.choice(ITEMS, rng.integers(1, 9), replace=False).tolist() for _ in range(60)]
    sequences = Ragged.from_lists(lists)
    matrix = np.array([np.isin(np.arange(ITEMS), row) for row in lists], float)

    inverse = np.linalg.inv(matrix.T @ matrix + 5 * np.eye(ITEMS))
    weights = np.eye(ITEMS) - inverse / inverse.diagonal()
    np.testing.assert_allclose(
        Ease(sequences, ITEMS, penalty=5).scores(sequences), matrix @ weights, atol=1e-5
    )

    unit = matrix / np.linalg.norm(matrix, axis=0)
    knn = item_knn_scores(sequences, neighbours=nearest_by_users(sequences, ITEMS), decay=0.0)
    np.testing.assert_allclose(knn, matrix @ unit.T @ unit, atol=1e-5)

    counts = np.zeros((ITEMS, ITEMS))
    for row in lists:
        for n, item in enumerate(row):
            for distance, later in enumerate(row[n + 1 : n + 4], 1):
                counts[item, later] += distance**-0.5
    wanted = (0.6 * np.log1p(counts[4]) + np.log1p(counts[7])) / 1.6
    got = Transitions(sequences, ITEMS, window=3).scores(Ragged.from_lists([[4, 7]]))[0]
    np.testing.assert_allclose(got, wanted, atol=1e-5)


def with_ratings(workspace, **dataset):
    """40 users rate 12 items each over four days. One more user dislikes all that they rate."""
    rng = np.random.default_rng(0)
    rows = [
        f"u{user},i{item},{1 if n % 4 == 1 else 5},2024-01-0{1 + n // 3}"
        for user in range(40)
        for n, item in enumerate(rng.choice(np.arange(user % 2, 200, 2), 12, replace=False))
    ]
    rows += [f"critic,i{item},1,2024-01-01" for item in range(5)]
    (workspace.root / "ratings.csv").write_text("\n".join(["user,item,rating,date", *rows]))
    titles = (f"i{n},{'odd' if n % 2 else 'even'} thing {n}" for n in range(200))
    (workspace.root / "items.csv").write_text("\n".join(["id,title", *titles]))
    workspace.set(dataset="tables", source=".").override(dataset=dataset, recipe={"width": 32})
    return pl.read_csv(workspace.root / "ratings.csv")


def test_a_log_is_evaluated_over_the_catalogue_and_served_with_all_its_events(workspace):
    ratings = with_ratings(workspace, split="leave-one-out", history=4)
    top_k = workspace.set(train={"epochs": 3}).run(*workspace.stages).json("metrics.json")["top_k"]
    ranks = workspace.table("evaluate/ranks").filter(split="test")
    assert top_k["test"]["cases"] == top_k["tied_cases"] == len(ranks) == 40 and not top_k["untied"]["cases"]
    assert top_k["test"]["recall@20"] == pytest.approx((ranks["rank"] <= 20).mean())
    assert ranks["rank"].max() > 21
    assert set(top_k["baselines"]) == {
        "random",
        "popularity",
        "item_knn",
        "text_similarity",
        "transitions",
        "ease",
    }

    model = Model(read_bundle(workspace.paths))
    for (user,), rated in ratings.group_by("user"):
        offered = {item.item_id for item in model.recommend(user=user, k=200)}
        assert offered == set(model.item_ids) - set(rated["item"])
        liked = [model.titles[model.item_ids.index(item)] for item in rated.filter(rating=5)["item"]]
        assert model.history(user) == liked[-4:]


def test_a_cold_item_is_ranked_among_the_hidden_ones_of_its_split(workspace):
    with_ratings(workspace, split="cold-items")
    top_k = workspace.run().json("metrics.json")["top_k"]
    assert workspace.table("evaluate/ranks")["rank"].max() <= 10
    assert top_k["unseen_items"] == top_k["test"] and top_k["test"]["cases"] > 5


def test_a_model_that_scores_pair_by_pair_is_ranked_on_a_sample(workspace, monkeypatch):
    monkeypatch.setattr("once.evaluation.scoring.COSTLY_PAIRS", 7 * 200)
    monkeypatch.setattr("once.evaluation.scoring.FEWEST_CASES", 1)
    with_ratings(workspace, split="leave-one-out")
    metrics = workspace.set(model="dcn", recipe="paper").run().json("metrics.json")
    assert metrics["test"]["impressions"] == 40
    assert metrics["top_k"]["test"]["cases"] == metrics["top_k"]["baselines"]["ease"]["cases"] == 7
