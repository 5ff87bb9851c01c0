"""Evidence from counts, its combiner, and the final fit that serves them."""

import json

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import once
from once.arrays.ragged import Ragged
from once.cli import main
from once.data.log import NO_TIME, Log
from once.data.users import UserBatch
from once.models.evidence import reranker
from once.models.evidence.combiner import Combiner
from once.models.evidence.counts import CountEvidence
from once.models.evidence.pairs import PairCounts
from once.models.evidence.popularity import SPANS, Popularity
from once.models.index import ItemVectors
from once.models.interaction import Dot
from once.models.largest import largest
from once.models.products import ProductTable
from once.models.recommender import Recommender
from once.models.sasrec import CausalTransformer
from once.serving.export import write_export
from once.serving.model import Model
from once.steps.trained import read_bundle

sequences = st.lists(st.lists(st.integers(0, 5), min_size=1, max_size=13), min_size=1, max_size=5)


@given(sequences)
def test_pair_counts_are_those_of_a_plain_loop(rows):
    near = np.zeros((8, 8))
    adjacent = np.zeros((8, 8))
    for row in rows:
        for n, item in enumerate(row):
            for distance, later in enumerate(row[n + 1 : n + 11], 1):
                near[item, later] += distance**-0.5
                adjacent[item, later] += {1: 3, 2: 1}.get(distance, 0)
    frequency = np.bincount(np.concatenate(rows), minlength=8) + 1
    together = 5 * (near + near.T) / np.sqrt(np.outer(frequency, frequency))
    wanted = np.stack([*np.log1p([near, near.T, adjacent, adjacent.T]), together], axis=2)
    items = torch.arange(8)  # two more than the catalogue has
    found = PairCounts.of(Ragged.from_lists(rows), 6).between(items, items.expand(8, 8))
    np.testing.assert_allclose(found, wanted, rtol=3e-3)


@given(sequences, st.integers(0, 70))
def test_popularity_at_a_time_counts_only_the_events_up_to_it(rows, now):
    log = Ragged.from_lists(rows)
    times = np.random.default_rng(0).permutation(len(log.values))
    popularity = Popularity(log, times, 6)
    found = np.expm1(popularity.at(np.arange(7)[None], np.array([now]))[0, :, :-1])
    past = log.values[np.argsort(times)][: now + 1]
    spans = np.ceil(SPANS[::-1] * len(times)).astype(int)
    np.testing.assert_allclose(found.T, [np.bincount(past[-span:], minlength=7) for span in spans], atol=1e-4)
    at_the_end = popularity.at(np.arange(7)[None], np.array([NO_TIME]))[0, :, :-1]
    np.testing.assert_allclose(popularity.of(np.arange(7))[:, 3:], at_the_end[:, ::-1], atol=1e-6)


@given(st.integers(0, 9000), st.integers(1, 200), st.sampled_from([3, 10**6]))
def test_the_largest_scores_are_those_of_a_stable_sort(size, k, distinct):
    scores = np.random.default_rng(size).integers(distinct, size=size).astype(np.float32)
    scores[: size // 3] = -np.inf
    np.testing.assert_array_equal(largest(scores, k), np.argsort(-scores, kind="stable")[:k])


def test_a_long_table_gives_the_plain_products_and_close_estimates():
    torch.manual_seed(0)
    vectors = torch.randn(9000, 64) + 3
    queries = torch.randn(3, 64)
    table = ProductTable(vectors)
    torch.testing.assert_close(table.products(queries), queries @ vectors.T, atol=1e-4, rtol=0)
    assert 0.88 < np.corrcoef(table.estimates(queries[0]), (vectors @ queries[0]).numpy())[0, 1] < 0.999


@pytest.mark.parametrize("among", [None, np.arange(0, 3000, 3), np.arange(40)])
def test_the_first_stage_is_that_of_whole_matrices(among):
    rng = np.random.default_rng(0)
    torch.manual_seed(0)
    events = Ragged.from_lists([rng.integers(3000, size=n % 15).tolist() for n in range(900)])
    every = np.ones(len(events.values), bool)
    evidence = CountEvidence(log=Log(events, every, np.arange(len(every)), 0 * every), items=3000)
    parts = {"history_encoder": CausalTransformer(width=16, dropout=0), "interaction": Dot()}
    recommender = Recommender(**parts, interests=None, embedded_items=0, width=16).requires_grad_(False)
    items = ItemVectors(torch.randn(3010, 16), torch.zeros(3010, dtype=torch.long))  # ten are generated
    ranker = reranker.Reranker.of(recommender, items, 3000, evidence, None)
    users = UserBatch.without_profiles(np.arange(15), events.take(np.arange(15)))
    (first,) = ranker.first_stage(users, users.history, among)

    allowed = torch.zeros(15, 3010, dtype=torch.bool)
    allowed[:, slice(3000) if among is None else among] = True
    allowed[users.history.rows, users.history.values] = False
    dense = ranker.user_vectors(users) @ ranker.item_vectors().T
    total = ranker.index.scores(users, items).masked_fill(~allowed, -torch.inf).logsumexp(dim=1, keepdim=True)
    wanted = dense - total + torch.from_numpy(evidence.boosts(users).toarray())
    torch.testing.assert_close((first.scores - first.totals)[:, :3000], wanted, atol=1e-4, rtol=0)
    values, best = wanted.masked_fill(~allowed[:, :3000], -torch.inf).topk(reranker.SHORTLIST)
    for n in range(15):
        assert {*first.items[n, first.margins[n] >= 0].tolist()} == {*best[n, values[n].isfinite()].tolist()}


@pytest.mark.parametrize(("cases", "signal"), [(600, True), (600, False), (20, True)])
def test_the_combiner_learns_a_signal_and_is_fair_to_the_cases_that_it_learnt_from(cases, signal):
    torch.manual_seed(0)
    features = torch.randn(cases, 10, 30)
    targets = features[..., 0].abs().argmax(dim=1) if signal else torch.randint(10, (cases,))
    users = torch.arange(cases)
    combiner = Combiner(30)
    combiner.fit(features, torch.zeros(cases, 10), targets, users)
    corrections = combiner(features, users)
    if signal and cases > 100:
        assert (corrections.argmax(dim=1) == targets).float().mean() > 0.25  # chance is 0.1
    else:
        assert not corrections.any()


def with_series(workspace):
    """Users read on in one of twelve series. At the end of the log, most of them turn to `hit`."""
    rng = np.random.default_rng(0)
    starts = rng.integers(6, size=200)
    rows = [
        f"u{user},s{user % 12}-{starts[user] + n},{1000 * n + user}" for n in range(8) for user in range(200)
    ]
    rows += [f"u{user},hit,{9000 + user}" for user in range(150)]
    titles = [f"s{series}-{n},saga{series} part{n}" for series in range(12) for n in range(15)]
    (workspace.root / "events.csv").write_text("\n".join(["user_id,item_id,timestamp", *rows]))
    (workspace.root / "items.csv").write_text("\n".join(["item_id,title", *titles, "hit,A sudden hit"]))
    return workspace.set(dataset="tables", source=".").override(recipe={"width": 16, "final_epochs": 2})


def test_the_served_model_knows_the_newest_rows_and_explains_itself(workspace, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(reranker, "SHORTLIST", 30)
    with_series(workspace).run()
    for evaluated in (False, True):
        write_export(read_bundle(workspace.paths, evaluated=evaluated), tmp_path / str(evaluated))
        model = once.load(tmp_path / str(evaluated))
        tops = [[item.item_id for item in model.recommend(user=f"u{n}", k=5)] for n in range(150, 200)]
        assert (np.mean(["hit" in top for top in tops]) > 0.5) != evaluated
        assert ("held-out rows too" in (tmp_path / str(evaluated) / "README.md").read_text()) != evaluated

    # One item has one score, on or off the shortlist, however it is asked for.
    model = Model(read_bundle(workspace.paths))
    ranked = model.recommend(user="u7", k=500)
    assert len(ranked) == len(model.item_ids) - 9
    some = ranked[::20]
    assert model.recommend(user="u7", candidates=[{"item_id": item.item_id} for item in some[::-1]]) == some
    assert model.score("u7", [item.item_id for item in some]) == [item.score for item in some]
    assert np.isfinite(model.score("u7", model.item_ids)).all()
    assert len(model.recommend(history=[])) == 10

    history = ["saga3 part4", "saga5 part6", "saga9 unheard of"]
    candidates = ["saga3 part5", "saga5 part7", "saga9 brand new"]
    explained = model.recommend(history=history, candidates=candidates, explain=True)
    assert {item.title: item.because for item in explained} == dict(zip(candidates, history, strict=True))
    assert model.recommend(history=[], explain=True)[0].because is None
    capsys.readouterr()
    monkeypatch.setattr("sys.argv", ["once", "recommend", "--history", "saga3 part4", "--explain", "--json"])
    main.main()
    assert json.loads(capsys.readouterr().out)[0]["because"] == "saga3 part4"


def test_no_test_target_reaches_the_evaluated_model_or_its_counts(workspace):
    with_series(workspace).override(dataset={"split": "leave-one-out"})
    results = []
    for _ in range(2):
        workspace.run(*workspace.stages_before("baselines"))
        bundle = read_bundle(workspace.paths, evaluated=True)
        final = Model(read_bundle(workspace.paths)).recommend(history=["saga3 part4"])
        results.append((Model(bundle).recommend(history=["saga3 part4"]), final))
        events = workspace.root / "events.csv"
        events.write_text(events.read_text().replace(",hit,", ",s0-14,"))
    assert bundle.weights["combiner.trust"] > 0
    assert results[0][0] == results[1][0] and results[0][1] != results[1][1]
