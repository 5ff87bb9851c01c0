"""What a loaded model can be asked: visits, filters, Python's types, batches, threads and vectors."""

import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import torch
from usearch.index import Index

import once
from once.cli.main import main
from once.errors import RequestError, UnknownItemError, UnknownUserError
from once.serving import ranking
from once.serving.export import write_export
from once.serving.model import Model
from once.serving.requests import Request
from once.steps.trained import read_bundle
from workspace import Workspace

SERIES = 24
PARTS = 15
GENRES = ("Drama", "Crime|Drama", "Comedy")
NAMED = {0: "Godfather, The (1972)", 1: "Hamlet (1996)", 2: "Hamlet (1990)", 3: "20", 4: "Twin", 5: "Twin"}


def events_of(user):
    """Each user reads on in one series, whose items have consecutive integer ids."""
    first = user % SERIES * PARTS + user // SERIES % 8
    return list(range(first, first + 8))


@pytest.fixture(scope="module")
def bundles(tmp_path_factory, llama):
    """Of one log: the default model, which has evidence; and a ranking model, which has none."""
    root = tmp_path_factory.mktemp("queries")
    with pytest.MonkeyPatch.context() as patch:
        workspace = Workspace.create(root / "workspace")
        patch.chdir(workspace.root)
        ids = range(SERIES * PARTS)
        titles = [NAMED.get(n, f"saga{n // PARTS} part{n % PARTS}") for n in ids]
        genres = [GENRES[n % 3] for n in ids]
        pl.DataFrame({"item_id": ids, "title": titles, "genres": genres}).write_csv("items.csv")
        rows = [(user, item) for user in range(300) for item in events_of(user)]
        pl.DataFrame(rows, ["user_id", "item_id"], orient="row").write_csv("events.csv")
        workspace.set(dataset="tables", source=".", encoder=llama, tune={"layers": 0})
        workspace.override(recipe={"width": 16}, dataset={"split": "leave-one-out"})
        found = {}
        for name in ("sasrec", "dcn"):
            workspace.set(model=name).run(
                *(["plan", "train"] if found else workspace.stages_before("baselines"))
            )
            write_export(read_bundle(workspace.paths), root / name)
            found[name] = root / name
    return found


@pytest.fixture(scope="module")
def model(bundles):
    return once.load(bundles["sasrec"])


@pytest.fixture(scope="module", params=["sasrec", "dcn"])
def any_model(bundles, request):
    return once.load(bundles[request.param])


def ids(found):
    return [int(item.item_id) for item in found]


def assert_same(found, wanted):
    assert [item.item_id for item in found] == [item.item_id for item in wanted]
    assert [item.score for item in found] == pytest.approx([item.score for item in wanted], abs=1e-3)


def test_a_visit_follows_a_known_users_history(any_model):
    found = any_model.recommend(user=30, history=[200, 201], k=400)
    assert_same(found, any_model.recommend(history=[*any_model.history(30), 200, 201], k=400))
    assert found[0] != any_model.recommend(user=30)[0]
    again = any_model.recommend(
        user=30, history=any_model.history(30)[-2:]
    )  # the log has these clicks already
    assert_same(again, any_model.recommend(user=30))


@pytest.mark.parametrize("seed", range(4))
def test_a_filter_takes_items_out_and_changes_no_score(any_model, seed):
    rng = np.random.default_rng(seed)
    everything = any_model.recommend(user=seed + 6, k=400)
    allowed = rng.choice(360, 120)
    barred = [*ids(everything)[:7:2], *rng.choice(360, 50)]
    tests = {
        "candidates": (allowed, lambda n: n in allowed),
        "exclude": (barred, lambda n: n not in barred),
        "categories": (["crime", "Comedy"], lambda n: n % 3 > 0),
    }
    for names in (*([name] for name in tests), list(tests)):
        found = any_model.recommend(user=seed + 6, **{name: tests[name][0] for name in names})
        wanted = [item for item in everything if all(tests[name][1](int(item.item_id)) for name in names)]
        assert_same(found, wanted[:10])
    assert any_model.recommend(user=6, candidates=[]) == any_model.recommend(user=6, categories=[]) == []


def test_filters_hold_for_new_candidates_for_neighbours_and_for_all_users(any_model):
    new = [{"item_id": name, "title": f"all about {name}", "category": name} for name in ("x", "Drama", "y")]
    found = any_model.recommend(
        user=6, candidates=[*new, *new, 200, 201], categories=["x", "y", "Comedy"], exclude=["y"]
    )
    assert sorted(item.item_id for item in found) == ["200", "x"]

    neighbours = any_model.similar(50, k=400)
    assert len(neighbours) == 359
    wanted = [item for item in neighbours[1:] if int(item.item_id) % 3 == 2][:10]
    assert_same(any_model.similar(50, categories="Comedy", exclude=neighbours[:1]), wanted)
    assert_same(any_model.similar(50, candidates=[*wanted, 50]), wanted)

    request = {"candidates": [*new, *range(100)], "categories": "drama", "exclude": [6], "k": 5}
    table = pl.from_arrow(pa.concat_tables(any_model.recommend_all(users=np.arange(3), **request)))
    for user in range(3):
        wanted = [item.item_id for item in any_model.recommend(user=user, **request)]
        assert table.filter(user_id=str(user))["item_id"].to_list() == wanted


def test_a_batch_gives_each_request_its_own_answer(any_model):
    requests = [
        Request(user=3),
        Request(history=[100, "saga7 part2"], k=3, explain=True),
        Request(user="nobody"),
        Request(user=40, history=[300], categories="Comedy"),
        Request(history=["Unheard-of news"]),
        Request(user="nobody", fallback=True),
        Request(user=5, candidates=range(200, 230), variety=0.5),
        Request(user=3, k=0),
    ]
    answers = any_model.recommend_many(requests)
    assert [getattr(answer, "field", None) for answer in answers] == [None, None, "user", *[None] * 4, "k"]
    for request, answer in zip(requests, answers, strict=True):
        if not isinstance(answer, RequestError):
            assert_same(answer, any_model.recommend(**vars(request)))


@pytest.mark.parametrize("evidence", [True, False])
def test_a_large_catalogue_is_searched_by_estimates_and_gives_the_same_items(model, monkeypatch, evidence):
    if not evidence:
        model = Model(replace(model.bundle, config=model.bundle.config.model_copy(update={"evidence": None})))
    filters = [{}, {"categories": "Comedy"}, {"candidates": [*range(0, 360, 9), "Unheard-of news"], "k": 50}]
    requests = [Request(user=user, exclude=[user], **each) for user in range(8) for each in filters]
    exact = model.recommend_many(requests)
    monkeypatch.setattr(ranking, "EXACT_ITEMS", 0)
    for searched, same in ((250, True), (0, False)):
        monkeypatch.setattr(ranking, "SEARCHED", searched)
        found = model.recommend_many(requests)
        kept = [{x.item_id for x in a} == {x.item_id for x in b} for a, b in zip(found, exact, strict=True)]
        assert all(kept) == same


def test_pythons_own_types_are_read_as_ids_and_items(model):
    listed = [100, 101, 250]
    wanted = model.recommend(user="7", candidates=[{"item_id": str(n)} for n in listed])
    assert sorted(ids(wanted)) == sorted(set(listed) - set(events_of(7)))
    frame = pd.DataFrame({"movieId": listed, "price": 1.5})
    for candidates in (
        listed,
        set(map(str, listed)),
        iter(listed),
        np.array(listed),
        torch.tensor(listed),
        pd.Series(listed, dtype=float),
        pa.array(listed),
        frame,
        frame.set_index("movieId"),
        pl.DataFrame({"title": [model.titles[model.item_ids.index(str(n))] for n in listed]}),
        pa.table({"item_id": listed}),
        wanted,
    ):
        assert model.recommend(user=np.int64(7), candidates=candidates, k=np.int32(10)) == wanted
    mixed = pd.DataFrame({"item_id": [250, None], "title": [None, "Unheard-of news"]})
    assert {item.item_id for item in model.recommend(user=7, candidates=mixed)} == {"250", "Unheard-of news"}


@pytest.mark.parametrize(
    ("arguments", "error", "field", "message"),
    [
        ({"user": "nobody"}, UnknownUserError, "user", "no user 'nobody'"),
        ({}, RequestError, "user", "a user, a history or both"),
        ({"history": [9999]}, UnknownItemError, "history", "id '9999'"),
        ({"history": [], "candidates": ["10", "9999"]}, UnknownItemError, "candidates", "id '9999'"),
        ({"history": "Hamlet"}, RequestError, "history", "as a list"),
        ({"history": [None]}, RequestError, "history", "no id"),
        ({"history": [{"colour": "red"}]}, RequestError, "history", "none of the text"),
        ({"user": 1, "exclude": pd.DataFrame({"a": [1]})}, RequestError, "exclude", "no item_id or title"),
        ({"user": 1, "categories": ["Comedi"]}, RequestError, "categories", "'comedy'"),
        ({"user": 1, "variety": float("nan")}, RequestError, "variety", "from 0 to 1"),
        ({"user": 1.5}, RequestError, "user", "no id"),
    ],
)
def test_a_mistake_names_its_argument(model, arguments, error, field, message):
    with pytest.raises(error, match=message) as caught:
        model.recommend(**arguments)
    assert caught.value.field == field


def test_the_fallback_serves_a_stranger_and_says_what_it_skipped(model):
    found = model.recommend(user="nobody", history=[100, 9999], exclude=[8888], fallback=True)
    assert found == model.recommend(history=[100])
    assert found.unknown_user
    assert [(match.given, match.how) for match in found.matches] == [("9999", "unknown"), ("8888", "unknown")]
    assert not model.recommend(user=1, fallback=True).unknown_user


def test_a_near_miss_is_that_item_and_a_known_id_needs_no_title(model):
    found = model.recommend(history=["The Godfather"], k=400)
    assert found == model.recommend(history=[{"item_id": 0, "title": "Renamed since"}], k=400)
    assert 0 not in ids(found)
    assert str(found.matches[0]) == "'The Godfather' was taken as 'Godfather, The (1972)' (id '0')."

    found = model.recommend(history=["Hamlet"], k=400)
    (match,) = found.matches
    assert (match.how, {match.item_id, *match.alternatives}) == ("ambiguous", {"1", "2"})
    assert not {1, 2} & {*ids(found)}
    assert model.recommend(history=["Unheard-of news"]).matches[0].how == "new"
    assert not model.recommend(history=["godfather, the (1972)", 50]).matches
    for twin in (4, 5):
        assert model.recommend(history=[twin], candidates=["Twin"]) == []


@pytest.mark.parametrize(("history", "meant"), [(["20", "50"], 20), (["20", "Twin"], 3), (["20"], 3)])
def test_a_string_that_is_an_id_and_a_title_is_read_like_its_company(model, history, meant):
    found = model.recommend(history=history, k=400)
    assert {3, 20} - {*ids(found)} == {meant}
    assert bool(found.matches) == ("50" not in history)


def test_variety_keeps_the_best_item_and_spreads_the_rest(model):
    def likeness(found):
        vectors = model.bundle.vectors.table[[model.item_ids.index(item.item_id) for item in found]]
        return torch.corrcoef(vectors).mean()

    lists = [[model.recommend(user=user, variety=variety) for variety in (0, 0.7)] for user in range(10)]
    assert all(plain[0] == varied[0] and len({*varied}) == 10 for plain, varied in lists)
    assert sum(likeness(varied) < likeness(plain) for plain, varied in lists) >= 9


def test_sixteen_threads_with_unseen_titles_get_what_one_would(bundles, model, capfd):
    requests = [{"history": [n, f"Unheard-of news {n}"], "candidates": range(n, 99)} for n in range(32)]
    wanted = [model.recommend(**request) for request in requests]
    capfd.readouterr()
    fresh = once.load(bundles["sasrec"])
    loads = []
    fresh = Model(replace(fresh.bundle, base=lambda: loads.append(1) or bundles["sasrec"] / "base"))
    with ThreadPoolExecutor(16) as pool:
        assert list(pool.map(lambda request: fresh.recommend(**request), requests)) == wanted
    assert (len(loads), torch.get_default_dtype(), torch.is_grad_enabled()) == (1, torch.float32, True)
    assert capfd.readouterr() == ("", "")


def test_a_vector_librarys_best_items_reranked_are_the_recommended_ones(any_model):
    vectors = any_model.item_vectors()
    index = Index(ndim=vectors.shape[1], metric="ip", dtype="f32")
    index.add(np.arange(len(vectors)), vectors, threads=1)
    users = any_model.user_ids[:20]
    kept = []
    for user, vector in zip(users, any_model.user_vectors(users), strict=True):
        np.testing.assert_allclose(vector, any_model.user_vector(user=user), atol=1e-4)
        found = [any_model.item_ids[row] for row in index.search(vector, 200).keys]
        kept.append(len({*ids(any_model.rerank(found, user=user))} & {*ids(any_model.recommend(user=user))}))
    assert np.mean(kept) >= 9.5
    everything = any_model.rerank(any_model.item_ids, history=[50, "Unheard-of news"], exclude=[51], k=50)
    assert_same(everything, any_model.recommend(history=[50, "Unheard-of news"], exclude=[51], k=50))


def test_an_export_with_no_users_serves_histories_and_strangers(model, tmp_path):
    model.save(tmp_path / "model", users=False)
    bare = once.load(tmp_path / "model")
    assert bare.recommend(user=30, history=[200], fallback=True) == bare.recommend(history=[200]) != []
    assert bare.user_vectors().shape == (0, bare.item_vectors().shape[1])
    with pytest.raises(SystemExit, match="without its users"):
        main(["recommend", "--model", str(tmp_path / "model"), "--all", str(tmp_path / "all.csv")])


def test_the_command_takes_a_visit_and_filters_and_says_what_it_matched(bundles, model, capsys):
    visit = ["--user", "30", "--history", "The Godfather", "--history", "200"]
    filters = ["--category", "Comedy", "--exclude", "203", "--variety", "0.3"]
    main(["recommend", "--model", str(bundles["sasrec"]), "--json", *visit, *filters])
    printed = capsys.readouterr()
    wanted = model.recommend(user=30, history=[0, 200], categories="Comedy", exclude=[203], variety=0.3)
    assert json.loads(printed.out) == list(map(vars, wanted))
    assert "was taken as 'Godfather, The (1972)'" in printed.err
