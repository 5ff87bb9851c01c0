"""Updating an export: new events and items, erased users, no users at all, and crashes."""

import shutil
import subprocess
import sys
from dataclasses import replace
from itertools import product
from pathlib import Path
from random import Random

import numpy as np
import polars as pl
import pytest
import torch

import killing
import once
from once.cli.main import main
from once.models.evidence import totals
from once.serving.anonymous import anonymous
from once.serving.export import read_export, write_export
from once.serving.model import Model
from once.serving.staleness import retraining_due
from once.serving.update import update_bundle
from once.storage import folders

RELEASED = Path(__file__).with_name("stored") / "1/exports"
ITEMS = pl.DataFrame(
    {"sku": [f"i{n}" for n in range(160)], "name": [f"shelf{n // 20} {n}" for n in range(160)]}
)
NEW_ITEM = {"sku": ["hit"], "name": ["shelf3 shelf5"]}
SMALL = {"encoder": "words", "train": {"epochs": 2, "seeds": [0]}, "overrides": {"recipe": {"width": 16}}}
LATER = 2000  # than every time of training


def ratings(*rows):
    return pl.DataFrame(rows, ["customer_id", "sku", "stars", "timestamp"], orient="row")


@pytest.fixture(scope="module")
def bundle():
    """SASRec with evidence. Each user walks along one shelf of 20 items, and dislikes every fourth."""
    rng = np.random.default_rng(0)
    rows = [
        (f"person-{user}", f"i{user % 8 * 20 + (start + n) % 20}", (5, 4, 5, 2)[n % 4], 120 * n + user)
        for user, start in enumerate(rng.integers(20, size=120))
        for n in range(12)
    ]
    return once.fit(ITEMS, ratings(*rows), **SMALL).bundle


@pytest.fixture
def export(bundle, tmp_path):
    write_export(bundle, tmp_path / "model")
    return tmp_path / "model"


def updated(bundle, interactions=None, **options):
    return update_bundle(bundle, interactions, **options).bundle


def unlearning(bundle, **changes):
    return replace(bundle, provenance=bundle.provenance.model_copy(update={"learning": None} | changes))


def top(model, **request):
    return [item.item_id for item in model.recommend(**request)]


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("[!.]*.*")}


def events_by_user(bundle):
    columns = pl.DataFrame(bundle.users_table()).select("user_id", "items", "time", "positive", "counted")
    ids = bundle.items["item_id"].to_pylist()
    return {
        user: list(zip([ids[item] for item in items], *rest, strict=True))
        for user, items, *rest in columns.iter_rows()
    }


def command(*arguments):
    main([str(argument) for argument in arguments])


@pytest.mark.parametrize(("seed", "repeats"), list(product(range(4), (False, True))))
def test_new_events_take_their_place_in_time_and_only_once(bundle, seed, repeats):
    columns = (["person-0", "person-119", "new", "newer"], ["i0", "i1", "i17"], [1, 4], [0, 480, LATER])
    rows = Random(seed).choices(list(product(*columns)), k=10 * (seed + 1))
    users = replace(bundle.users, builder=replace(bundle.users.builder, repeats=repeats))
    config = bundle.config.model_copy(update={"repeats": repeats})
    before = replace(unlearning(bundle), users=users, config=config)
    wanted = events_by_user(before)
    unmatched = events_by_user(before)
    for user, item, stars, time in sorted(rows, key=lambda row: row[3]):
        event = (item, time, stars > 3, stars > 3)
        own = wanted.setdefault(user, [])
        if event in unmatched.get(user, []):
            unmatched[user].remove(event)
        elif repeats or stars < 3 or not any(name == item and liked for name, _, liked, _ in own):
            own.append(event)
            own.sort(key=lambda event: event[1])
    after = updated(before, ratings(*rows))
    assert events_by_user(after) == wanted
    assert events_by_user(updated(after, ratings(*rows))) == wanted
    likers = [name for own in wanted.values() for name in {name for name, _, liked, _ in own if liked}]
    assert after.items["popularity"].to_pylist() == [
        likers.count(name) for name in after.items["item_id"].to_pylist()
    ]
    for user in {row[0] for row in rows}:
        liked = [f"shelf{int(name[1:]) // 20} {name[1:]}" for name, _, liked, _ in wanted[user] if liked]
        assert Model(after).history(user) == liked


def test_the_command_serves_new_users_and_items_and_a_second_run_changes_no_byte(export, tmp_path, capsys):
    ratings(("new", "i0", 5, LATER), ("new", "hit", 4, LATER), ("new", "i1", 1, LATER)).write_csv(
        tmp_path / "a.csv"
    )
    pl.DataFrame(NEW_ITEM).write_parquet(tmp_path / "b.parquet")
    rows = ("--interactions", tmp_path / "a.csv", "--items", tmp_path / "b.parquet")
    before = contents(export)
    command("update", export, tmp_path / "next", *rows)
    assert "New events: 3, new users: 1, new items: 1." in capsys.readouterr().out
    assert contents(export) == before
    model = once.load(tmp_path / "next")
    assert model.history("new") == ["shelf0 0", "shelf3 shelf5"]
    assert set(model.item_ids) - set(top(model, user="new", k=200)) == {"i0", "hit", "i1"}

    once_updated = contents(tmp_path / "next")
    command("update", tmp_path / "next", tmp_path / "next", *rows)
    assert "Events that it had already: 3." in capsys.readouterr().out
    assert contents(tmp_path / "next") == once_updated
    with pytest.raises(SystemExit, match="pass --replace"):
        command("update", export, tmp_path / "next", *rows)


def test_a_hit_of_the_last_day_rises_in_the_lists_of_other_users(bundle):
    readers = [f"person-{user}" for user in range(0, 120, 8)]  # of one shelf
    rows = ratings(*((user, "hit", 5, LATER) for user in readers[:8]))
    weights = {name: tensor.clone() for name, tensor in bundle.weights.items()}

    def rank(bundle, rows):
        model = Model(bundle).update(rows, items=NEW_ITEM)
        return np.mean([top(model, user=user, k=200).index("hit") for user in readers[8:]])

    assert rank(bundle, rows) < min(5, rank(unlearning(bundle), rows), rank(bundle, None))
    torch.testing.assert_close(bundle.weights, weights, rtol=0, atol=0)


def test_a_click_log_keeps_its_non_clicks_apart_and_its_weights():
    def shown(user, clicked, time):
        return [(user, f"i{n}", int(n == clicked), time, f"page{time}") for n in (clicked, clicked + 40)]

    def log(rows):
        return pl.DataFrame(rows, ["user", "sku", "click", "timestamp", "impression"], orient="row")

    rows = [row for n in range(120) for row in shown(f"u{n % 20}", (n * 7 + n // 20) % 40, n)]
    model = once.fit(ITEMS, log(rows), **SMALL)
    after = model.update(log(shown("new", 3, LATER)))
    assert after.history("new") == ["shelf0 3"]
    assert set(after.item_ids) - set(top(after, user="new", k=200)) == {"i3"}
    assert after.recommend(user="u0") == model.recommend(user="u0")


def test_a_new_title_is_read_anew_and_the_whole_catalogue_again_changes_nothing(bundle):
    assert updated(bundle, items=ITEMS).vectors is bundle.vectors
    after = updated(bundle, items={"sku": ["i5"], "name": ["shelf7"]})
    assert Model(after).titles[Model(after).item_ids.index("i5")] == "shelf7"
    row = Model(bundle).item_ids.index("i5")
    new, old = Model(bundle).encode(["shelf7", "shelf0 5"])
    moved = after.vectors.table - bundle.vectors.table
    np.testing.assert_allclose(moved[row], new - old, atol=1e-5)
    assert moved.abs().sum(dim=1).nonzero().tolist() == [[row]]


def test_it_says_when_a_full_training_is_due(bundle):
    rows = [(f"new-{n // 10}", f"i{n % 160}", 5, LATER) for n in range(600)]
    some = updated(bundle, ratings(*rows[:300]))
    assert retraining_due(some) is None
    assert retraining_due(updated(some, ratings(*rows))) == "its log has grown by 42% since its training"


def test_a_model_that_read_summaries_asks_for_those_of_new_items_only_when_told(server, tmp_path):
    rows = [(f"u{n % 20}", f"i{(n * 7 + n // 20) % 30}", 5, n) for n in range(200)]
    params = SMALL | {"overrides": SMALL["overrides"] | {"llm": {"provider": "loopback"}}}
    model = once.fit(ITEMS[:30], ratings(*rows), augment="cs", llm="openai", **params)
    model.save(tmp_path / "model")
    model = once.load(tmp_path / "model")
    asked = len(server.billed)
    with pytest.raises(once.OnceError, match=r"An LLM wrote the summary .* pass --summarize"):
        model.update(items=NEW_ITEM)
    plain = model.update(items=NEW_ITEM, summarize=False).bundle.vectors.table[-1]
    given = model.update(items=NEW_ITEM | {"summary": ["shelf1"]}).bundle.vectors.table[-1]
    assert len(server.billed) == asked
    np.testing.assert_allclose(given, model.encode([{"title": "shelf3 shelf5", "summary": "shelf1"}])[0])

    pl.DataFrame(NEW_ITEM).write_csv(tmp_path / "new.csv")
    command("update", tmp_path / "model", tmp_path / "next", "--items", tmp_path / "new.csv", "--summarize")
    summarised = model.update(items=NEW_ITEM, summarize=once.summarize).bundle.vectors.table[-1]
    assert len(server.billed) == asked + 1
    assert torch.equal(read_export(tmp_path / "next").vectors.table[-1], summarised)
    assert not torch.allclose(summarised, plain)


def test_the_cap_of_training_does_not_travel_with_an_export(workspace, server, monkeypatch):
    workspace.with_own_tables().set(augment="cs")
    workspace.override(llm={"budget_usd": 1e6, "price": {"input": 1e4, "output": 1e4}}).run()
    main(["export", "model"])
    asked = len(server.billed)
    with pytest.raises(once.OnceError, match=r"cap of \$1\b"):
        once.load("model").update(items={"id": ["new"], "title": ["thing"]}, summarize=once.summarize)
    assert len(server.billed) == asked
    monkeypatch.setenv("ONCE_BUDGET_USD", "100")
    once.load("model").update(items={"id": ["new"], "title": ["thing"]}, summarize=once.summarize)
    assert len(server.billed) == asked + 1


@pytest.mark.parametrize("name", ["lstur-best", "miner-paper", "naml-best-ratings", "naml-best-lora-llama"])
def test_a_released_export_updates_and_the_other_users_scores_stay(name, tmp_path):
    old = shutil.copytree(RELEASED / name / "model", tmp_path / "old")
    before = once.load(old)
    gone, active, *others = before.user_ids
    (tmp_path / "a.csv").write_text(f"user_id,item_id\n{active},fresh\nnew,fresh\n")
    (tmp_path / "b.csv").write_text("item_id,title\nfresh,Rates hold steady\n")
    rows = ("--interactions", tmp_path / "a.csv", "--items", tmp_path / "b.csv")
    command("update", old, tmp_path / "new", *rows, "--erase", gone)
    after = once.load(tmp_path / "new")
    assert after.user_ids == [active, *others, "new"]
    assert after.history(active) == [*before.history(active), "Rates hold steady"]
    assert len(after.recommend(user="new")) == 10
    np.testing.assert_allclose(after.encode(["Rates"]), before.encode(["Rates"]), atol=1e-5)
    for user in others[::6]:
        items = before.item_ids[:20]
        np.testing.assert_allclose(after.score(user, items), before.score(user, items), atol=1e-4)


def test_a_stored_export_of_version_2_reads_rows_by_its_rules():
    model = once.load(RELEASED.parents[1] / "2/exports/sasrec-best-updated/model")
    assert model.update(ratings(("new", "i0", 4, LATER), ("new", "i1", 3, LATER))).history("new") == [
        "shelf0 0"
    ]


def test_an_erased_user_leaves_no_row_and_no_count(bundle, export, tmp_path, capsys):
    visit = ratings(("visitor", "i0", 5, LATER), ("visitor", "i90", 5, LATER))
    write_export(unlearning(bundle, erased_users=1), tmp_path / "never")
    write_export(updated(unlearning(bundle), visit), export, replace=True)
    visit.write_csv(tmp_path / "a.csv")
    command("update", export, export, "--erase", "visitor", "--interactions", tmp_path / "a.csv")
    assert "trained with users who have been erased" in capsys.readouterr().out
    assert {path.name for path in export.glob(".*")} == {".gitignore", ".lock"}
    left, never = contents(export), contents(tmp_path / "never")
    assert {name for name in left if left[name] != never[name]} <= {"once.json", "README.md"}
    assert b"visitor" not in b"".join(left.values())


def test_an_erased_users_generated_items_and_own_vector_go_too():
    before = read_export(RELEASED / "lstur-best/model")
    log = before.users.builder.log
    user = int(log.events.rows[log.events.values >= len(before.items)][0])
    generated = np.unique(log.events[user][log.events[user] >= len(before.items)])
    after = updated(before, erase=before.users.ids[user].as_py())
    assert torch.equal(
        after.vectors.table, torch.from_numpy(np.delete(before.vectors.table.numpy(), generated, 0))
    )
    own = "recommender.history_encoder.long_term"
    assert after.weights[own].tolist() == np.delete(before.weights[own].numpy(), user, 0).tolist()


def test_with_every_pair_kept_totals_score_a_typed_history_as_the_log_does(bundle, monkeypatch):
    monkeypatch.setattr(totals, "FEWEST_USERS", 1)
    assert bundle.weights["combiner.trust"] > 0
    history = ["shelf2 41", "shelf2 42"]
    with_users, without = (Model(each).recommend(history=history) for each in (bundle, anonymous(bundle)))
    assert [item.item_id for item in without] == [item.item_id for item in with_users]
    assert [item.score for item in without] == pytest.approx([item.score for item in with_users], abs=1e-4)


def test_an_export_without_users_holds_no_pair_that_one_user_alone_chose(bundle, export, tmp_path):
    rows = [(user, item, 5, LATER) for user in ("a", "b") for item in ("i0", "i90")]
    ratings(*rows, ("c", "i1", 5, LATER), ("c", "i91", 5, LATER)).write_csv(tmp_path / "a.csv")
    command("update", export, tmp_path / "public", "--interactions", tmp_path / "a.csv", "--no-users")
    public = read_export(tmp_path / "public")
    ids = np.array(public.items["item_id"])
    pairs = ids[public.weights["evidence.pairs"].T].tolist()
    assert ["i0", "i90"] in pairs and ["i1", "i91"] not in pairs
    assert pl.read_parquet(tmp_path / "public/users.parquet").is_empty()

    model = Model(updated(public, items=NEW_ITEM))
    assert top(model, history=["shelf2 41", "shelf2 42"], k=1) == ["i43"]
    assert "hit" in top(model, history=["shelf2 41"], k=200)
    with pytest.raises(once.OnceError, match="without its users"):
        updated(public, ratings(*rows))


@pytest.mark.filterwarnings("ignore:.*use of fork")
def test_a_folder_that_is_killed_at_any_step_of_its_replacement_is_whole(tmp_path):
    def files(version):
        return {"once.json": version, "weights.bin": version, f"base/{version}.bin": version}

    def write(folder, version):
        with folders.replaced_folder(folder, ["base"]) as work:
            (work / "base").mkdir()
            for name, text in files(version).items():
                (work / name).write_text(text)

    def read(folder):
        found = folders.read_whole(folder, "once.json", contents)
        return {name: text.decode() for name, text in found.items() if not name.startswith(".")}

    (tmp_path / "model").mkdir()
    write(tmp_path / "model", "old")
    copies = killing.killed_copies(tmp_path / "model", lambda: write(Path(), "new"))
    found = [read(copy) for copy in copies]
    olds = found.count(files("old"))
    assert 0 < olds < len(found) - 5 and found[olds:] == [files("new")] * (len(found) - olds)
    for copy in copies:
        write(copy, "third")
        assert {str(path.relative_to(copy)) for path in copy.rglob("*.*")} == {*files("third"), ".lock"}


def test_a_reader_that_a_replacement_overtakes_reads_again(export, bundle, monkeypatch):
    import once.serving.export as module

    read_weights = module.read_weights

    def overtaken(*arguments, **options):
        monkeypatch.setattr(module, "read_weights", read_weights)
        write_export(updated(bundle, items=NEW_ITEM), export, replace=True)
        return read_weights(*arguments, **options)

    monkeypatch.setattr(module, "read_weights", overtaken)
    assert "hit" in once.load(export).item_ids


def test_kill_9_during_an_update_leaves_the_old_export_or_the_new_one(tmp_path):
    shutil.copytree(RELEASED / "naml-best/model", tmp_path / "site/model")
    (tmp_path / "site/a.csv").write_text(
        f"user_id,item_id\nnew,{once.load(tmp_path / 'site/model').item_ids[0]}\n"
    )
    arguments = ["update", "model", "model", "--interactions", "a.csv"]
    subprocess.run([sys.executable, killing.__file__, tmp_path / "site", "7", *arguments], check=True)
    copies = sorted(tmp_path.glob("killed-*"))
    done = ["new" in once.load(copy / "model").user_ids for copy in copies]
    assert done == sorted(done) and 1 < sum(done) < len(done) - 1
    for copy in copies[:-1]:
        command("update", copy / "model", copy / "model", "--interactions", copy / "a.csv")
        assert contents(copy / "model") == contents(copies[-1] / "model")
