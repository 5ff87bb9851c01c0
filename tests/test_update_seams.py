"""Updating and serving a model with given vectors, added tasks, profiles or tuned layers."""

import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import torch
from fastapi.testclient import TestClient
from peft import PeftModel
from transformers import AutoModel

import once
import plain
from once.arrays.ragged import Ragged
from once.cli.main import main
from once.encoders.tokenizing import tokenize
from once.serving.server.app import create_app
from once.serving.server.watching import ExportWatcher
from once.serving.update import update_bundle

AUDIENCE = Path(__file__).parents[1] / "docs/examples/audience.yaml"
ITEMS = pl.DataFrame({"sku": [f"i{n}" for n in range(30)], "name": [f"story {n}" for n in range(30)]})
ROWS = pl.DataFrame(
    [
        (f"u{n % 20}", f"i{(n * 7 + n // 20) % 30}", 5 if n % 9 else 1, f"2024-01-{1 + n // 8:02}")
        for n in range(160)
    ],
    ["user", "sku", "stars", "date"],
    orient="row",
)
VECTORS = np.random.default_rng(0).normal(size=(31, 8))
PROFILES = "recommender.text_interests.vectors"


def fit(overrides, **params):
    overrides = {"recipe": {"width": 16}} | overrides
    return once.fit(ITEMS, ROWS, train={"epochs": 1, "seeds": [0]}, overrides=overrides, **params)


@pytest.fixture(scope="module")
def of_vectors(tmp_path_factory):
    path = tmp_path_factory.mktemp("vectors") / "vectors.npz"
    np.savez(path, ids=ITEMS["sku"].to_list(), vectors=VECTORS[:30])
    return fit({"encoder": {"vectors": path}})


def test_a_known_item_with_another_vector_is_read_anew_and_only_once(of_vectors):
    vectors = VECTORS[[30, *range(1, 30)]]
    items = ITEMS.with_columns(vector=vectors)
    update = update_bundle(of_vectors.bundle, items=items)
    assert update.changed_items == 1
    new, old = of_vectors.encode([{"vector": VECTORS[30]}, {"vector": VECTORS[0]}])
    moved = update.bundle.vectors.table - of_vectors.bundle.vectors.table
    np.testing.assert_allclose(moved[of_vectors.item_ids.index("i0")], new - old, atol=1e-5)
    assert update_bundle(update.bundle, items=items).changed_items == 0


def test_the_server_takes_a_vector(of_vectors, tmp_path):
    of_vectors.save(tmp_path / "model", users=False)
    client = TestClient(create_app(ExportWatcher(tmp_path / "model"), None), base_url="http://localhost")
    item = {"title": "A lamp", "vector": [1, *VECTORS[30, 1:].tolist()]}
    found = client.post("/similar", json={"item": item}).json()
    assert [each["item_id"] for each in found] == [each.item_id for each in of_vectors.similar(item)]
    short = client.post("/recommend", json={"history": [item | {"vector": [1.5]}]})
    assert (short.status_code, short.json()["field"]) == (422, "history")


@pytest.mark.parametrize("name", ["new.csv", "new.parquet"])
def test_a_file_of_candidates_brings_vectors(of_vectors, tmp_path, capsys, name):
    items = [{"item_id": "i3", "vector": None}, {"item_id": "lamp", "vector": VECTORS[30].tolist()}]
    pl.DataFrame(items).write_parquet(tmp_path / "new.parquet")
    (tmp_path / "new.csv").write_text(f'item_id,vector\ni3,\nlamp,"{items[1]["vector"]}"\n')
    of_vectors.save(tmp_path / "model")
    files = ["--model", str(tmp_path / "model"), "--candidates", str(tmp_path / name)]
    main(["recommend", "--history", "i0", "--json", *files])
    found = {each["item_id"]: each["score"] for each in json.loads(capsys.readouterr().out)}
    wanted = {each.item_id: each.score for each in of_vectors.recommend(history=["i0"], candidates=items)}
    assert found == pytest.approx(wanted) and set(found) == {"i3", "lamp"}


@pytest.mark.parametrize(("column", "advice"), [("stars", "Correct it"), ("date", "as 2024-01-31 13:45:00")])
def test_a_bad_cell_gets_no_advice_on_params(of_vectors, column, advice):
    with pytest.raises(once.OnceError, match=rf"row 1: .*'soon'.* {advice}\.$"):
        of_vectors.update(ROWS[:1].with_columns(pl.lit("soon").alias(column)))


def test_written_fields_and_profile_vectors_follow_their_items_and_users(server, tmp_path):
    overrides = {"llm": {"provider": "loopback"}, "augment": {"tasks": ["cs", "up", AUDIENCE]}}
    model = fit(overrides, encoder="words", llm="openai", augment="none")
    items = {
        "sku": ["whole", "part"],
        "name": ["story 1 2", "story 3 4"],
        "summary": ["story 5", "story 6"],
        "audience": ["story 7", ""],
        "tone": ["light", ""],
        "vector": [[1.0, 2.0]] * 2,
    }
    with pytest.raises(once.OnceError, match=r"1 new or changed .* summarize=once\.summarize"):
        model.update(items=items, summarize=True)
    asked = len(server.billed)
    reply = {"audience": "story 8", "tone": "serious"}

    def edit(_, choice):
        if "tone" in json.loads(choice["message"]["content"]):
            choice["message"]["content"] = json.dumps(reply)

    server.edit = edit
    after = model.update(items=items, summarize=once.summarize)
    prompts = [json.loads(body["messages"][-1]["content"]) for body in server.billed[asked:]]
    assert prompts == [{"title": "story 3 4"}] * 2
    whole = {"title": "story 1 2", "summary": "story 5", "audience": "story 7", "tone": "light"}
    wanted = model.encode([{"title": "story 3 4", "summary": "story 6"} | reply, whole])
    np.testing.assert_allclose(after.bundle.vectors.table[-2:], wanted, atol=1e-5)

    model.bundle.weights[PROFILES][:-1] = 1 + torch.arange(20)[:, None]
    after = model.update(ROWS[1:2].with_columns(user=pl.lit("new")), erase="u1")
    wanted = [1 + model.user_ids.index(user) for user in after.user_ids[:-1]]
    assert after.bundle.weights[PROFILES][:, 0].tolist() == [*wanted, 0, 0]
    after.save(tmp_path / "public", users=False)
    assert not once.load(tmp_path / "public").bundle.weights[PROFILES].any()


def test_the_adapter_of_an_updated_log_model_gives_its_new_items_vector(llama, tmp_path):
    overrides = {"recipe": {"width": 16, "lora_lr": 0.01}, "encoder": {"cache_dtype": "float32"}}
    fit(overrides, encoder=llama, tune={"layers": 1}).save(tmp_path / "old")
    once.load(tmp_path / "old").update(items={"sku": ["new"], "name": ["A lamp"]}).save(tmp_path / "new")
    bundle = once.load(tmp_path / "new").bundle
    weights = {name.removeprefix("content."): tensor for name, tensor in bundle.weights.items()}
    texts = pl.DataFrame(dict.fromkeys(bundle.config.text.fields, "") | {"title": "A lamp"})
    tokens = tokenize(texts, bundle.tokenizer, bundle.config.text)

    def vector(model):
        states = plain.last_states(model.eval(), Ragged.from_lists(tokens["tokens"].to_list()))[0][0]
        centred = (states[tokens["opening"][0] :].mean(dim=0) - weights["mean"]) * weights["scale"]
        return weights["projection.weight"] @ weights["axes"] @ centred + weights["projection.bias"]

    base = AutoModel.from_pretrained(tmp_path / "new/base")
    assert (vector(base) - bundle.vectors.table[-1]).abs().max() > 0.01
    tuned = PeftModel.from_pretrained(base, tmp_path / "new/adapter")
    torch.testing.assert_close(vector(tuned), bundle.vectors.table[-1], atol=1e-4, rtol=0)
