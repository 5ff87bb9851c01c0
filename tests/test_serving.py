"""Using a trained model: in its workspace, and exported."""

import json
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import torch
from peft import PeftModel
from transformers import AutoModel

import once
import plain
import tiny
from fake_openai import FakeOpenAI
from once.arrays.ragged import Ragged
from once.assembly import build_recommender
from once.cli import main
from once.config.params import choices
from once.data.sets.sample import write_sample
from once.data.users import UserBatch
from once.models.index import ItemIndex, ItemVectors
from once.serving.model import Model
from once.steps.trained import read_bundle
from workspace import Workspace


@pytest.fixture
def command(monkeypatch, capsys):
    """Run `once` in this process, and return what it prints."""

    def run(*arguments):
        capsys.readouterr()
        monkeypatch.setattr(sys, "argv", ["once", *map(str, arguments)])
        main.main()
        printed = capsys.readouterr().out
        return json.loads(printed) if "--json" in arguments else printed

    return run


def evaluated(workspace):
    """Each test impression's user, items and scores."""
    users = workspace.table("evaluate/impressions").select("impression_id", "user_id")
    scores = workspace.table("evaluate/predictions").join(users, on="impression_id")
    return (
        scores.group_by("impression_id")
        .agg(pl.first("user_id"), "item_id", "score")
        .drop("impression_id")
        .rows()
    )


def catalogue(workspace):
    return workspace.table("ingest/items").select("title", "category").to_dicts()


@pytest.fixture(scope="module")
def replied(tmp_path_factory):
    """The folder of a workspace that has its profiles and generated items."""
    with FakeOpenAI() as server, pytest.MonkeyPatch.context() as patch:
        patch.setenv("OPENAI_BASE_URL", server.url)
        patch.setenv("OPENAI_API_KEY", server.key)
        workspace = Workspace.create(tmp_path_factory.mktemp("replied") / "workspace")
        patch.chdir(workspace.root)
        return workspace.set(augment="up+cg").run(*workspace.stages_before("tokenize")).root


@pytest.mark.parametrize("recipe", ["paper", "best"])
@pytest.mark.parametrize("name", choices("model"))
def test_every_exported_model_gives_evaluates_scores(
    replied, tmp_path, monkeypatch, llama, command, name, recipe
):
    workspace = Workspace(shutil.copytree(replied, tmp_path / "workspace"))
    monkeypatch.chdir(workspace.root)
    workspace.set(model=name, recipe=recipe, encoder=llama if name == "plmnr" else "words")
    workspace.override(recipe={"width": 32, "batch_size": 64})
    workspace.run("plan", *workspace.stages_before("report")[workspace.stages.index("tokenize") :])
    command("export", "model")
    model = once.load("model")
    for user, items, scores in evaluated(workspace)[:40]:
        np.testing.assert_allclose(model.score(user, items), scores, atol=1e-4)
    best, everything = (model.recommend(user="U1", k=k) for k in (2, 1000))
    assert [item.score for item in best] == pytest.approx([item.score for item in everything[:2]], abs=1e-4)
    assert [item.score for item in best] == pytest.approx(
        model.score("U1", [item.item_id for item in best]), abs=1e-4
    )


def test_an_export_needs_no_workspace_and_no_original_model(workspace, command, tmp_path):
    folder = tiny.save_model(tmp_path / "llama", "llama")
    user, items, scores = evaluated(workspace.set(encoder=folder).run())[0]
    typed = command("recommend", "--history", "Unheard-of news", "--json")
    command("export", tmp_path / "exported")
    for gone in (folder, workspace.root / "data"):
        shutil.rmtree(gone)
    program = f"""
import json, sys, once
model = once.load("exported")
found = model.recommend(history=["Unheard-of news"])
print(json.dumps([model.score({user!r}, {items!r}), [item.item_id for item in found], "dvc" in sys.modules]))
"""
    got = json.loads(subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path))
    assert got == [pytest.approx(scores, abs=1e-5), [item["item_id"] for item in typed], False]
    assert str(tmp_path) not in "".join(path.read_text() for path in tmp_path.glob("exported/*.[jm]*"))


@pytest.mark.parametrize("recipe", ["paper", "best"])
@pytest.mark.parametrize(
    ("kind", "layers", "lora"),
    [("words", 0, True), ("llama", 0, True), ("llama", 2, True), ("llama", 1, False), ("bert", 1, True)],
)
def test_an_unseen_item_is_encoded_as_the_pipeline_would(workspace, tmp_path, kind, layers, lora, recipe):
    encoder = kind if kind == "words" else tiny.save_model(tmp_path / "model", kind)
    workspace.set(encoder=encoder, tune={"layers": layers, "lora": lora}, recipe=recipe)
    workspace.override(recipe={"item_id_lr": None}, encoder={"cache_dtype": "float32"})
    workspace.run(*workspace.stages_before("baselines"))
    bundle = read_bundle(workspace.paths)
    np.testing.assert_allclose(
        Model(bundle).encode(catalogue(workspace)[::9]), bundle.vectors.table[::9], atol=1e-3
    )


def test_peft_loads_the_adapter(workspace, llama, command):
    workspace.set(encoder=llama, recipe="paper")
    workspace.override(recipe={"fusion": "mean"}, encoder={"cache_dtype": "float32"}).run()
    command("export", "model")
    bundle, tokens = (
        read_bundle(workspace.paths),
        Ragged.from_lists(workspace.table("tokenize/tokens")["tokens"][:1].to_list()),
    )

    def vector(model):
        mean = plain.last_states(model.eval(), tokens)[0][0].mean(dim=0)
        return bundle.weights["content.projection.weight"] @ mean + bundle.weights["content.projection.bias"]

    base = AutoModel.from_pretrained("model/base")
    assert (vector(base) - bundle.vectors.table[0]).abs().max() > 1e-3
    torch.testing.assert_close(
        vector(PeftModel.from_pretrained(base, "model/adapter")), bundle.vectors.table[0], atol=1e-4, rtol=0
    )


def test_read_and_synthetic_items_are_never_recommended(workspace, server, command):
    workspace.set(augment="cg").run()
    ids, users = workspace.table("ingest/items")["item_id"], workspace.table("ingest/users")["user_id"]
    read = {user: set() for user in users}
    for user, item in workspace.table("ingest/interactions")["user", "item"].rows():
        read[users[user]].add(ids[item])
    command("recommend", "--all", "all.parquet", "-k", 1000)
    everyone = pl.read_parquet("all.parquet")
    for user in users:
        assert set(everyone.filter(user_id=user)["item_id"]) == set(ids) - read[user]
    found = command("recommend", "--user", "U3", "-k", 4, "--json")
    assert [list(item) for item in found] == [["item_id", "title", "score"]] * 4
    assert [item["item_id"] for item in found] == everyone.filter(user_id="U3")["item_id"][:4].to_list()


def test_a_typed_history_and_new_candidates_make_no_request(workspace, server, command):
    workspace.set(augment="all+up", train={"epochs": 3}).run()
    billed, items = len(server.arrivals), catalogue(workspace)
    known = items[0]["title"]
    found = command("recommend", "--history", f" {known.upper()}", "-k", 1000, "--json")
    assert len(found) == len(items) - 1 and known not in [item["title"] for item in found]

    rows = f'ID;Title\r\n007;=cup final \x1b]0\r\nx;"{known}"\r\ny;Unheard-of news\r\nz;Bond yields fall\r\n'
    (workspace.root / "new.csv").write_text("\ufeff" + rows, "utf-8")
    typed = ["--history", known, "--history", "Unheard-of news", "--candidates", "new.csv"]
    assert {item["item_id"] for item in command("recommend", *typed, "--json")} == {"007", "z"}
    assert "=cup final ]0" in command("recommend", *typed)
    assert len(server.arrivals) == billed


def test_a_user_of_ones_own_tables_is_served_with_their_newest_click(workspace):
    workspace.with_own_tables().override(dataset={"items": workspace.root / "items.csv"}).run()
    model, titles = Model(read_bundle(workspace.paths)), [f"thing {3 * n}" for n in range(12)]
    assert model.history("u0") == titles
    assert model.recommend(user="u0") == model.recommend(history=titles)
    assert not any(str(workspace.root) in path.read_text() for path in workspace.root.glob("data/plan/*"))


def test_a_sharded_model_is_exported_whole(workspace, llama, command, tmp_path):
    AutoModel.from_pretrained(llama).save_pretrained(tmp_path / "sharded", max_shard_size="100KB")
    shutil.copy(llama / "tokenizer.json", tmp_path / "sharded")
    workspace.set(encoder=tmp_path / "sharded").run()
    command("export", "model")
    torch.testing.assert_close(
        *(AutoModel.from_pretrained(each).state_dict() for each in ("model/base", llama))
    )


def test_similar_compares_titles_or_finds_neighbours(workspace, command):
    title = catalogue(workspace.run())[0]["title"]
    pairs = command("similar", title, "Bond yields fall", title, "--json")
    assert [pair["distance"] for pair in pairs] == pytest.approx([1, 0, 1], abs=1e-4)
    nearest = command("similar", title, "-k", 3, "--json")
    assert len(nearest) == 3 and title not in [item["title"] for item in nearest]


def test_a_title_that_the_terminal_cannot_show_is_escaped(workspace, monkeypatch):
    (workspace.run().root / "new.txt").write_text("Amélie\n", "utf-8")
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    assert "Am\\xe9lie" in workspace.shell("once", "recommend", "--user", "U1", "--candidates", "new.txt")


def test_mistakes_are_named(workspace, command):
    def refused(message, *arguments):
        with pytest.raises(SystemExit, match=message):
            command(*arguments)

    refused("no trained model here", "recommend", "--user", "U1")
    workspace.run()
    refused("no user 'nobody'", "recommend", "--user", "nobody")
    refused("k is 0", "recommend", "--user", "U1", "-k", 0)
    refused("Seed 5 was not trained", "export", "model", "--seed", 5)
    refused("none of the text", "recommend", "--history", " ")
    refused("missing.csv", "recommend", "--user", "U1", "--candidates", "missing.csv")
    refused("exists and is not empty", "export", "data")
    refused("holds no once.json", "recommend", "--user", "U1", "--model", "data")
    command("export", "model")
    (workspace.root / "model/items.parquet").write_bytes(b"")
    refused("items.parquet is damaged", "recommend", "--user", "U1", "--model", "model")
    workspace.override(dataset={"fields": ["title"]}).run("plan", "tokenize")
    refused("data has changed", "recommend", "--user", "U1")


def test_skipping_items_keeps_a_top_item_that_the_gate_lifts_from_far_behind(workspace):
    workspace.set(model="dcn").override(recipe={"width": 16}).run(*workspace.stages_before("baselines"))
    bundle = read_bundle(workspace.paths)
    torch.manual_seed(0)
    recommender = build_recommender(bundle.config).eval().requires_grad_(False)
    recommender.gate.fill_(0.4)
    recommender.interaction.forward = lambda _, items: (
        99 * items[:, 0].sign()
    )  # always the gate's whole reach
    items = ItemVectors(torch.randn(3000, 16), torch.zeros(3000, dtype=torch.long))
    users = UserBatch.without_profiles(
        np.zeros(100, int), Ragged.from_lists([[n, n + 1, n + 2] for n in range(100)])
    )
    index = ItemIndex(recommender, items)
    skipping = index.top_scores(users, items, np.full(100, 5))
    assert skipping.isinf().float().mean() > 0.5
    assert torch.equal(skipping.topk(5).indices, index.scores(users, items).topk(5).indices)


def test_an_unlabelled_test_split_runs_to_the_end(workspace, command):
    write_sample(raw := workspace.root / "raw")
    behaviors = raw / "test/behaviors.tsv"
    behaviors.write_text(re.sub(r"-[01]\b", "", behaviors.read_text()))
    workspace.set(dataset="mind", source=raw).run(*workspace.stages)
    assert len(zipfile.ZipFile("data/evaluate/prediction.zip").read("prediction.txt").splitlines()) == 300
    command("export", "model")
    assert command("recommend", "--user", "U1") == command("recommend", "--user", "U1", "--model", "model")


def test_the_card_shows_this_models_metrics_and_git_leaves_the_export_out(workspace, command):
    metrics = workspace.run().json("metrics.json")
    other = metrics | {"test": metrics["test"] | {"auc": 0.1234}}
    (workspace.root / "metrics.json").write_text(json.dumps(other))  # as a git checkout would
    shutil.rmtree("data/plan")  # as a typo in params.yaml would
    command("export", "model")
    card = (workspace.root / "model/README.md").read_text()
    assert f"{metrics['test']['auc']:.4f}" in card and "0.1234" not in card
    assert "model" not in workspace.shell("git", "status", "--short")

    workspace.override(recipe={"lr": 0.1}).run("plan", "train")
    command("export", "other")
    assert "not been evaluated" in (workspace.root / "other/README.md").read_text()


def test_a_model_is_not_saved_with_the_base_of_one_that_replaced_it(workspace, llama, command, tmp_path):
    workspace.set(encoder=llama).run()
    command("export", "model")
    loaded = once.load("model")
    workspace.set(encoder=tiny.save_model(tmp_path / "other", "llama", seed=1)).run()
    command("export", "model", "--replace")
    with pytest.raises(once.OnceError, match="is no longer the language model that was loaded"):
        loaded.save("copy")
    assert not Path("copy").exists()
    shutil.rmtree("model")
    with pytest.raises(once.OnceError, match="base is damaged or missing"):
        loaded.save("copy")


def test_an_export_with_a_damaged_base_or_a_renamed_weight_gives_no_results(workspace, llama, command):
    workspace.set(encoder=llama).run()
    command("export", "model")
    released = shutil.copytree(Path(__file__).with_name("stored") / "1/model", "released")
    for folder in ("model", released):
        with Path(folder, "base/model.safetensors").open("r+b") as file:
            file.seek(-1, 2)
            file.write(b"\1")
        with pytest.raises(once.OnceError, match="base is damaged"):
            once.load(folder).encode(["Unheard-of news"])

    bundle = read_bundle(workspace.paths)
    bundle.weights["content.offset"] = bundle.weights.pop("content.mean")
    with pytest.raises(once.OnceError, match=r"do not fit the model's code, at: content\.mean"):
        Model(bundle).encode(["Unheard-of news"])
