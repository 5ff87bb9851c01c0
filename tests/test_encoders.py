"""Any language model as the encoder: its vectors are its own library's, and each is computed once."""

import json
import logging
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from safetensors.torch import load_file, save_file
from sentence_transformers import SentenceTransformer
from transformers import AutoModel

import tiny_encoders
from once.dire.concator import load_tokenizer
from once.dire.frozen import FrozenLayers
from once.dire.states import States
from once.dire.whole_models import SentenceModel
from once.errors import OnceError, RequestError
from once.serving.export import read_export, write_export
from once.serving.item_encoder import ItemEncoder
from once.steps.trained import read_bundle
from once.storage import hub
from workspace import on_a_new_machine

FROZEN = {"layers": 0}
CACHING = ("plan", "ingest", "summarize", "tokenize", "cache")


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    made = {
        name: tiny_encoders.save_model(tmp_path_factory.mktemp(name), name)
        for name in ("gpt2", "mpnet", "t5", "electra", "gemma")
    }
    prompts = {"query": "find: ", "passage": "a passage: "}
    made["last"] = tiny_encoders.save_sentence_model(tmp_path_factory.mktemp("last"), "lasttoken")
    made["prompted"] = tiny_encoders.save_sentence_model(
        tmp_path_factory.mktemp("prompted"), "mean", prompts=prompts, longest=30
    )
    return made


def cached(workspace):
    """Each item's states."""
    states = States([workspace.root / "data/cache"])
    return [states.gather(states.paths[row], torch.device("cpu")) for row in range(len(states.paths))]


def texts(workspace):
    return workspace.table("tokenize/tokens")["text"].to_list()


def test_minilms_vectors_are_those_of_its_library(workspace):
    workspace.set(encoder="minilm", tune=FROZEN).with_own_tables().run(*CACHING)
    folder = hub.fetch(
        "sentence-transformers/all-MiniLM-L6-v2",
        workspace.json("data/plan/cache.json")["settings"]["revision"],
    )
    expected = SentenceTransformer(str(folder), device="cpu").encode(texts(workspace), convert_to_tensor=True)
    assert "thing 0" in texts(workspace)[0]
    torch.testing.assert_close(torch.cat(cached(workspace)), expected, atol=1e-5, rtol=0)


@pytest.mark.parametrize(("name", "prompt"), [("last", None), ("prompted", "passage")])
def test_a_sentence_encoder_keeps_its_pooling_prompt_and_length(workspace, models, name, prompt):
    workspace.set(encoder=models[name], tune=FROZEN).run(*CACHING)
    library = SentenceTransformer(str(models[name]), device="cpu")
    expected = library.encode(texts(workspace), prompt_name=prompt, convert_to_tensor=True)
    torch.testing.assert_close(torch.cat(cached(workspace)), expected, atol=1e-5, rtol=0)


@pytest.mark.parametrize("name", ["gpt2", "t5", "gemma"])
def test_any_other_model_gives_its_last_states_or_their_mean(workspace, models, name):
    workspace.with_own_tables().set(encoder=models[name], tune=FROZEN).override(
        encoder={"cache_dtype": "float32"}
    )
    pooled = cached(workspace.run(*CACHING))
    by_token = cached(workspace.set(recipe="paper").run("plan", "cache"))
    model = AutoModel.from_pretrained(models[name]).requires_grad_(False)
    model = model.encoder if name == "t5" else model
    for row in (0, 33, 69):
        item = workspace.table("tokenize/tokens").row(row, named=True)
        expected = model(torch.tensor([item["tokens"]])).last_hidden_state[0]
        torch.testing.assert_close(by_token[row], expected, atol=1e-4, rtol=1e-4)
        torch.testing.assert_close(
            pooled[row][0], expected[item["opening"] :].mean(dim=0), atol=1e-4, rtol=1e-4
        )


@pytest.mark.parametrize("name", ["gpt2", "last"])
def test_only_new_items_are_pooled_even_from_a_pulled_cache(
    workspace, models, name, caplog, monkeypatch, tmp_path
):
    caplog.set_level(logging.INFO)
    before = cached(workspace.with_own_tables().set(encoder=models[name], tune=FROZEN).run(*CACHING))
    on_a_new_machine(monkeypatch, tmp_path / "teammate")
    with (workspace.root / "items.csv").open("a") as file:
        file.write("\nz,one more")
    after = cached(workspace.run(*CACHING))
    assert "computed 1 of 71 items" in caplog.text
    assert {tuple(row[0].tolist()) for row in before} < {tuple(row[0].tolist()) for row in after}


@pytest.mark.parametrize("name", ["gpt2", "last"])
def test_a_cache_of_tokens_is_pooled_and_not_computed_again(workspace, models, name, monkeypatch, tmp_path):
    """The first release cached every token of a frozen model."""
    expected = cached(workspace.with_own_tables().set(encoder=models[name], tune=FROZEN).run(*CACHING))
    on_a_new_machine(monkeypatch, tmp_path / "released")
    workspace.override(encoder={"pooling": "tokens"})
    shutil.rmtree(workspace.root / "data/cache")
    workspace.run("plan", "cache")

    encode = SentenceModel._encode
    monkeypatch.delattr(FrozenLayers, "states")
    monkeypatch.setattr(SentenceModel, "_encode", lambda self, _, batch: encode(self, ["a"], batch))
    workspace.override(encoder={"pooling": "auto"}).run("plan", "cache")
    torch.testing.assert_close(cached(workspace), expected, atol=5e-3, rtol=0)


def test_other_pooling_in_a_folder_is_another_cache(workspace, models, tmp_path):
    folder = shutil.copytree(models["last"], tmp_path / "model")
    before = cached(workspace.with_own_tables().set(encoder=folder, tune=FROZEN).run(*CACHING))
    config = folder / "1_Pooling/config.json"
    config.write_text(config.read_text().replace("lasttoken", "max"))
    assert not torch.allclose(cached(workspace.run("plan", "cache"))[0], before[0], atol=0.01)


@pytest.mark.parametrize(
    ("name", "layers", "recipe"),
    [
        ("prompted", 0, "best"),
        ("t5", 0, "paper"),
        ("mpnet", 2, "paper"),
        ("words", 0, "paper"),
    ],
)
def test_an_export_encodes_new_items_as_training_did_its_own(
    workspace, models, tmp_path, name, layers, recipe
):
    workspace.with_own_tables().set(encoder=models.get(name, name), tune={"layers": layers}, recipe=recipe)
    workspace.override(recipe={"item_embedding": False}).run(*workspace.stages_before("baselines"))
    write_export(read_bundle(workspace.paths), tmp_path / "export")
    bundle = read_export(tmp_path / "export")
    encoder = ItemEncoder(bundle)
    items = workspace.table("ingest/items").to_dicts()
    random_state = torch.get_rng_state()
    start = threading.Barrier(4)

    def encode(part):
        start.wait()
        return encoder.encode(items[part * 20 : part * 20 + 20])

    with ThreadPoolExecutor(4) as threads:
        vectors = torch.cat(list(threads.map(encode, range(4))))
    assert torch.cosine_similarity(vectors, bundle.vectors.table).min() > 0.999
    assert torch.equal(torch.get_rng_state(), random_state)
    with pytest.raises(RequestError, match="none of the text"):
        encoder.encode([{"colour": "red"}])


def test_a_model_that_cannot_be_tuned_gets_one_instruction(workspace, models):
    with pytest.raises(OnceError, match=r"set tune\.layers to 0.*'t5'"):
        workspace.set(encoder=models["t5"]).run("plan")
    with pytest.raises(OnceError, match="is for a frozen encoder"):
        workspace.set(encoder=models["gpt2"]).override(encoder={"pooling": "own"}).run("plan")


def test_an_older_models_vocabulary_serves_as_its_tokenizer(tmp_path):
    (tmp_path / "config.json").write_text('{"model_type": "bert"}')
    with pytest.raises(OnceError, match=r"holds no tokenizer\.json"):
        load_tokenizer(tmp_path)
    (tmp_path / "vocab.txt").write_text("[PAD]\n[UNK]\n[CLS]\n[SEP]\n[MASK]\nlamp\n##s\n")
    assert load_tokenizer(tmp_path).encode("Lamps").ids == [2, 5, 6, 3]


def with_a_pickle(folder):
    (folder / "2_Dense/model.safetensors").rename(folder / "2_Dense/pytorch_model.bin")


def with_its_own_module(folder):
    modules = json.loads((folder / "modules.json").read_text())
    modules[1]["type"] = "own.Pooling"
    (folder / "modules.json").write_text(json.dumps(modules))


def with_its_own_model(folder):
    config = {"model_type": "own", "auto_map": {"AutoConfig": "own.Config", "AutoModel": "own.Model"}}
    (folder / "config.json").write_text(json.dumps(config))


def without_a_weight(folder):
    weights = load_file(folder / "model.safetensors")
    del weights["encoder.layer.1.output.dense.weight"]
    save_file({name: tensor.clone() for name, tensor in weights.items()}, folder / "other")
    (folder / "other").replace(folder / "model.safetensors")


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("last", with_a_pickle, "is a pickle"),
        ("last", with_its_own_module, "need no code of its own"),
        ("electra", with_its_own_model, "need no code of its own"),
        ("electra", without_a_weight, "holds encoder.layer.1.output.dense.weight"),
    ],
)
def test_a_model_that_is_not_whole_or_not_plain_data_is_refused(
    workspace, models, tmp_path, name, change, message
):
    folder = shutil.copytree(models[name], tmp_path / "model")
    (folder / "own.py").write_text("raise SystemExit('the code ran')")
    change(folder)
    with pytest.raises(OnceError, match=message):
        workspace.with_own_tables().set(encoder=folder, tune=FROZEN).run(*CACHING)
