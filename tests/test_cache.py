"""The hidden-state cache: its numbers, and that no token sequence is computed twice."""

import json
import os
import shutil
import time
from pathlib import Path

import numpy as np
import psutil
import pytest
import torch

import tiny
import tiny_encoders
from once.arrays.ragged import Ragged
from once.cli.main import main
from once.dire.architecture import FAMILIES, Architecture
from once.dire.backbone import Backbone
from once.dire.caching import write_cache
from once.dire.frozen import FrozenLayers
from once.dire.states import States
from once.dire.store import KEEP_UNUSED, prune
from once.dire.trie import Trie, added_nodes
from once.dire.version import STATES_VERSION
from once.errors import OnceError
from once.runtime.device import Compute
from once.storage.home import exclusive, home
from workspace import on_a_new_machine

CPU = Compute(torch.device("cpu"), torch.float32)
RELEASED = Path(__file__).with_name("stored") / "1/minilm-data"
# Never edit a version's numbers: users' caches hold them. Raise STATES_VERSION, and add the new ones.
GOLDEN = {
    1: {
        "llama": [-4.7208, -22.5647, 1.0842],
        "mistral": [-4.7208, -22.5647, 1.0842],
        "qwen2": [-4.7208, -13.7899, 2.3159],
        "qwen3": [-4.7208, -4.7806, 14.9979],
        "bert": [-12.5219, -16.948, -2.8532],
        "gpt2": [7.6833, 4.9354, 0.3619],
        "roberta": [-12.5362, -11.8522, 11.8264],
        "xlm-roberta": [-12.5362, -11.8522, 11.8264],
        "mpnet": [-15.4086, -19.3143, -20.6683],
        "distilbert": [-16.0693, -13.6137, -20.5499],
    }
}


@pytest.fixture
def computed(monkeypatch):
    """The sequences that go through the model."""
    seen = []
    states = FrozenLayers.states

    def recording(self, trie, **options):
        seen.extend(tuple(trie.tokens[trie.paths[row]]) for row in range(len(trie.paths)))
        return states(self, trie, **options)

    monkeypatch.setattr(FrozenLayers, "states", recording)
    return seen


def random_texts(rng, count):
    return [tuple(rng.integers(0, 3, rng.integers(1, 9))) for _ in range(count)]


def cache(backbone, texts, folder, store=None, frozen=2, dtype="float32"):
    folder.mkdir()
    sequences = Ragged.from_lists(texts)
    write_cache(backbone, sequences, folder, frozen=frozen, dtype=dtype, store=store, shard_nodes=40)
    return folder


def item_states(folder):
    states = States([folder])
    return [states.gather(states.paths[row], CPU.device).float() for row in range(len(states.paths))]


def content(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


def golden_numbers(folder, model_type):
    backbone = Backbone(tiny.save_fixed_model(folder / "model", model_type), CPU)
    texts = [(0, 5, 9, 700), (0, 5, 11), (0, *range(30, 50))]
    numbers = []
    for frozen in (0, 2, tiny.DEPTH):
        states = torch.cat(item_states(cache(backbone, texts, folder / str(frozen), frozen=frozen)))
        numbers.append(float(states.flatten() @ torch.arange(states.numel()).cos()))
    return numbers


@pytest.mark.parametrize("model_type", FAMILIES)
def test_the_cached_numbers_are_those_of_this_version(tmp_path, monkeypatch, model_type):
    if model_type in tiny_encoders.SHAPES.keys() - {"bert"}:
        monkeypatch.setattr(tiny, "save_model", tiny_encoders.save_model)
    assert golden_numbers(tmp_path, model_type) == pytest.approx(GOLDEN[STATES_VERSION][model_type], abs=2e-3)


def test_bfloat16_states_are_the_float32_ones_rounded(llama, tmp_path):
    backbone = Backbone(llama, CPU)
    exact, rounded = (
        item_states(cache(backbone, [(1, 2, 3)], tmp_path / dtype, dtype=dtype))[0]
        for dtype in ("float32", "bfloat16")
    )
    assert torch.equal(rounded, exact.bfloat16().float())


@pytest.mark.parametrize("model_type", ["llama", "bert"])
def test_only_new_sequences_are_computed_whatever_happens_to_the_items(tmp_path, computed, model_type):
    backbone = Backbone(tiny.save_model(tmp_path / "model", model_type), CPU)
    rng = np.random.default_rng(0)
    texts = random_texts(rng, 60)
    known = set()
    for step, kept_share in enumerate([1, 1, 0.9, 0.2, 1, 0.6]):
        kept = [texts[row] for row in rng.permutation(len(texts))[: int(kept_share * len(texts))]]
        texts = kept + random_texts(rng, 8 * (step % 3))
        computed.clear()
        folder = cache(backbone, texts, tmp_path / f"step-{step}", tmp_path / "store")
        assert sorted(computed) == sorted(set(texts) - known)
        known |= set(texts)

        fresh = cache(backbone, texts, tmp_path / f"fresh-{step}")
        torch.testing.assert_close(item_states(folder), item_states(fresh), atol=1e-4, rtol=1e-4)
        shards = list(folder.glob("shard-*"))
        assert all(path.samefile(tmp_path / "store" / path.name.split("-")[2]) for path in shards)
        assert sum(len(np.load(path)) for path in shards) <= 2 * len(np.unique(States([folder]).paths.values))


def test_a_few_new_texts_make_one_shard_and_going_back_gives_the_same_files(llama, tmp_path):
    backbone = Backbone(llama, CPU)
    texts = random_texts(np.random.default_rng(1), 80)
    store = tmp_path / "store"
    versions = [texts, [*texts, (0, 7), (1, 7), (2, 7)], texts[::5]]
    first = [content(cache(backbone, each, tmp_path / f"a{n}", store)) for n, each in enumerate(versions)]
    assert len(first[1]) == len(first[0]) + 1
    again = [content(cache(backbone, each, tmp_path / f"b{n}", store)) for n, each in enumerate(versions)]
    assert again == first


def test_a_resumed_run_writes_the_files_of_an_unbroken_one(llama, tmp_path, computed):
    backbone = Backbone(llama, CPU)
    texts = random_texts(np.random.default_rng(2), 80)
    whole = content(cache(backbone, texts, tmp_path / "whole", tmp_path / "store"))
    for path in sorted(tmp_path.glob("store/*.npy"))[::2]:
        path.unlink()
    min(tmp_path.glob("store/*.parquet"), key=lambda path: path.name[33:]).write_bytes(b"damaged")
    computed.clear()
    assert content(cache(backbone, texts, tmp_path / "resumed", tmp_path / "store")) == whole
    assert 0 < len(computed) < len(set(texts))


def test_added_nodes_are_the_tries_across_blocks(monkeypatch):
    monkeypatch.setattr("once.dire.trie.BLOCK", 7)
    ordered = Ragged.from_lists(sorted(set(random_texts(np.random.default_rng(3), 50))))
    for causal in (True, False):
        assert (
            added_nodes(ordered, causal=causal).tolist() == Trie.build(ordered, causal=causal).added.tolist()
        )


def test_shards_are_pruned_once_nothing_links_to_them_or_has_needed_them(llama, tmp_path):
    backbone = Backbone(llama, CPU)
    store = tmp_path / "stores/one"
    folders = [cache(backbone, [(n, 1)], tmp_path / str(n), store) for n in range(3)]
    linked, needed, _ = (next(folder.glob("shard-*")).name.split("-")[2] for folder in folders)
    shutil.rmtree(folders[1])
    shutil.rmtree(folders[2])
    prune(store)
    assert len(list(store.iterdir())) == 6

    long_ago = time.time() - KEEP_UNUSED.total_seconds() - 60
    for path in store.iterdir():
        os.utime(path, (long_ago, long_ago))
    shutil.rmtree(cache(backbone, [(1, 1)], tmp_path / "again", store))
    prune(store)
    assert {path.name for path in store.glob("*.npy")} == {linked, needed}
    assert len(list(store.iterdir())) == 4


def test_once_prune_deletes_what_no_cache_uses_unless_a_run_is_under_way(llama, tmp_path, capsys):
    backbone = Backbone(llama, CPU)
    store = home("states") / "one"
    used, unused = (cache(backbone, [(n, 1)], tmp_path / str(n), store) for n in range(2))
    shutil.rmtree(unused)
    main(["prune", "--dry-run"])
    main(["prune", "--days", "1"])
    with exclusive(store.name):
        main(["prune"])
    assert len(list(store.glob("*.npy"))) == 2
    main(["prune"])
    (kept,) = store.glob("*.npy")
    assert kept.samefile(next(used.glob("shard-*")))
    assert "Would delete" in capsys.readouterr().out


@pytest.mark.skipif(os.name == "nt", reason="counts file descriptors")
def test_reading_a_cache_keeps_no_file_open(llama, tmp_path):
    folder = cache(Backbone(llama, CPU), random_texts(np.random.default_rng(4), 80), tmp_path / "cache")
    before = psutil.Process().num_fds()
    states = States([folder])
    assert psutil.Process().num_fds() <= before
    assert states.gather(states.paths[0], CPU.device).isfinite().all()


def test_a_pulled_cache_is_extended_and_not_computed_again(workspace, llama, computed, monkeypatch, tmp_path):
    stages = [*workspace.stages_before("cache"), "cache"]
    workspace.with_own_tables().set(encoder=llama).run(*stages)
    assert len(computed) == 70

    on_a_new_machine(monkeypatch, tmp_path / "teammate")
    items = workspace.root / "items.csv"
    items.write_text(items.read_text().replace("thing 7\n", "edited\n") + "\na-first-row,added")
    workspace.run(*stages)
    assert len(computed) == 72


def test_a_cache_of_other_tokens_or_another_model_is_never_taken_in(workspace, llama, monkeypatch, tmp_path):
    workspace.set(encoder=llama).run(*workspace.stages_before("cache"), "cache")
    on_a_new_machine(monkeypatch, tmp_path / "teammate")
    workspace.set(encoder=tiny.save_model(tmp_path / "other", "llama", seed=1)).run("plan")
    with pytest.raises(OnceError, match="has changed since the plan"):
        workspace.set(encoder=llama).run("cache")
    shutil.copyfile(RELEASED / "tokenize/tokens.parquet", workspace.root / "data/tokenize/tokens.parquet")
    workspace.run("plan")
    assert not any(home("states").rglob("*.npy"))


def test_the_first_releases_cache_is_reused(workspace, computed):
    shutil.copytree(RELEASED, workspace.root / "data", dirs_exist_ok=True)
    workspace.set(encoder="minilm", tune={"layers": 2}).run("plan")
    shutil.rmtree(workspace.root / "data/cache")  # as DVC does
    workspace.run("cache")
    assert computed == []
    torch.testing.assert_close(
        item_states(workspace.root / "data/cache"), item_states(RELEASED / "cache"), atol=0, rtol=0
    )


@pytest.mark.parametrize(("keys", "longest"), [({"max_sequence_length": 1024}, 1024), ({}, 2048)])
def test_a_llama_1_config_works(llama, tmp_path, keys, longest):
    folder = shutil.copytree(llama, tmp_path / "model")
    config = json.loads((folder / "config.json").read_text())
    del config["max_position_embeddings"]
    (folder / "config.json").write_text(json.dumps(config | keys))
    assert Architecture.read(folder).longest == longest
    old, new = (cache(Backbone(each, CPU), [(1, 2, 3)], tmp_path / each.name[:3]) for each in (folder, llama))
    assert content(old) == content(new)
