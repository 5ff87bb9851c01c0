"""The cached, packed path against the library's plain full forward."""

import json
from types import SimpleNamespace

import numpy as np
import pytest
import torch

import tiny
import tiny_encoders
from once.config.params import resolve
from once.data.sets.sample import SAMPLE_NEWS
from once.dire import caching
from once.dire.architecture import Architecture
from once.dire.backbone import Backbone
from once.dire.concator import concatenate, load_tokenizer
from once.dire.hidden_states import HiddenStates
from once.dire.packing import Packing
from once.dire.states import States, shard_pattern
from once.dire.tuning import TopLayers
from once.encoders.dire import AttentionFusion, MeanFusion
from once.errors import OnceError
from once.runtime.device import Compute
from once.storage import hub
from plain import PlainEncoder

CPU = Compute(torch.device("cpu"), torch.float32)
ROWS = [line.split("\t") for line in SAMPLE_NEWS.read_text("utf-8").splitlines()][::5]
# A duplicate, a prefix of another title, and a tiny item with no category.
TITLES = [row[2] for row in ROWS] + [ROWS[0][2], " ".join(ROWS[0][2].split()[:3]), "x"]
CATEGORIES = [row[0] for row in ROWS] + [ROWS[0][0], ROWS[0][0], ""]
ITEMS = np.arange(len(TITLES))


def concatenated(folder):
    columns, limits = {"category": CATEGORIES, "title": TITLES}, {"category": 6, "title": 20}
    return concatenate(load_tokenizer(folder), columns, limits=limits, opening="news:", marker="<{field}>")


def sequences_of(folder):
    return concatenated(folder)[0]


def shard(folder, number):
    return next(folder.glob(shard_pattern(number)))


def fast_encoder(
    folder,
    cache,
    layers,
    *,
    lora=True,
    compute=CPU,
    dtype="float32",
    kept=10**9,
    dropout=0.0,
    fusion=AttentionFusion,
):
    backbone = Backbone(folder, compute)
    frozen = backbone.architecture.depth - layers
    cache.mkdir(exist_ok=True)
    caching.write_cache(
        backbone, sequences_of(folder), cache, frozen=frozen, dtype=dtype, key="", shard_nodes=120
    )
    torch.manual_seed(0)
    top = TopLayers(backbone, frozen=frozen) if layers else None
    if top:
        top = top.with_lora(rank=4, alpha=8, dropout=dropout) if lora else top.in_full()
    hidden_states = HiddenStates(
        states=States([cache]), top=top, skipped=np.zeros(len(ITEMS), int), compute=compute
    )
    hidden_states.chunk_tokens, hidden_states.kept_tokens = 200, kept
    encoder = fusion(hidden_states=hidden_states, width=16, standardize=True)
    for name, parameter in encoder.named_parameters():
        if "lora_B" in name or name == "fusion.query":  # they start at zero, which would hide faults
            torch.nn.init.normal_(parameter, std=0.05)
    return encoder


def outputs_and_gradients(encoder, owner):
    owner.zero_grad()
    vectors = encoder(ITEMS)
    (vectors * torch.randn(vectors.shape, generator=torch.Generator().manual_seed(1))).mean().backward()
    return {"vectors": vectors.detach()} | {
        n: p.grad.clone() for n, p in owner.named_parameters() if p.requires_grad
    }


def assert_equals_plain(folder, fast):
    plain = PlainEncoder(folder, sequences_of(folder), fast)
    got, expected = outputs_and_gradients(fast, fast), outputs_and_gradients(plain, fast)
    assert fast.hidden_states.top is None or any(
        g.abs().max() > 1e-4 for name, g in expected.items() if name.startswith("hidden_states.top.")
    )
    torch.testing.assert_close(got, expected, atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize("model_type", ["llama", "bert"])
@pytest.mark.parametrize(
    ("layers", "lora"), [(0, True), (1, True), (2, True), (2, False), (tiny.DEPTH, False)]
)
def test_outputs_and_gradients_equal_the_plain_forward(tmp_path, model_type, layers, lora):
    folder = tiny.save_model(tmp_path / "model", model_type)
    assert_equals_plain(folder, fast_encoder(folder, tmp_path / "cache", layers, lora=lora))


@pytest.mark.parametrize("model_type", ["roberta", "xlm-roberta", "mpnet", "distilbert", "gpt2"])
@pytest.mark.parametrize(("layers", "lora"), [(2, True), (1, False)])
def test_the_other_families_that_can_be_tuned(tmp_path, model_type, layers, lora):
    folder = tiny_encoders.save_model(tmp_path / "model", model_type)
    assert_equals_plain(folder, fast_encoder(folder, tmp_path / "cache", layers, lora=lora))


LLAMA_3 = {"rope_type": "llama3", "rope_theta": 5e5, "factor": 8.0, "original_max_position_embeddings": 32}


@pytest.mark.parametrize(
    ("model_type", "changes"),
    [
        ("mistral", {}),
        ("qwen2", {}),
        ("qwen3", {}),
        ("llama", {"rope_parameters": LLAMA_3 | {"low_freq_factor": 1.0, "high_freq_factor": 4.0}}),
    ],
)
def test_the_rest_of_the_llama_family(tmp_path, model_type, changes):
    folder = tiny.save_model(tmp_path / "model", model_type, **changes)
    assert_equals_plain(folder, fast_encoder(folder, tmp_path / "cache", 1))


@pytest.mark.parametrize("layers", [0, 1, 2])
def test_real_smollm2(tmp_path, layers):
    encoder = resolve({}).encoder
    folder = hub.fetch(encoder.model, encoder.revision)
    assert_equals_plain(folder, fast_encoder(folder, tmp_path / "cache", layers))


@pytest.mark.parametrize("fusion", [AttentionFusion, MeanFusion])
@pytest.mark.parametrize("layers", [0, 2])
def test_standardized_states_equal_the_plain_forward(llama, tmp_path, fusion, layers):
    fast = fast_encoder(llama, tmp_path, layers, fusion=fusion)
    fast.hidden_states.skipped = concatenated(llama)[1]
    fast.prepare(ITEMS)
    assert fast.hidden_states.skipped.min() > 0 and fast.mean.abs().max() > 0
    assert_equals_plain(llama, fast)


def test_mean_fusion_reads_the_candidates_and_remembers_the_rest(llama, tmp_path):
    fast = fast_encoder(llama, tmp_path, 1, fusion=MeanFusion)
    before, targets = fast(ITEMS).detach(), ITEMS[::3]
    for parameter in fast.hidden_states.parameters():
        parameter.data += 0.05 * parameter.requires_grad
    during, after = fast(ITEMS, targets).detach(), fast(ITEMS).detach()
    assert (before - after).abs().amax(dim=1).min() > 1e-4
    expected = torch.where(torch.tensor(np.isin(ITEMS, targets))[:, None], after, before)
    torch.testing.assert_close(during, expected, atol=1e-5, rtol=1e-4)


def test_a_skipped_layer_would_be_noticed(llama, tmp_path):
    fast = fast_encoder(llama, tmp_path, 2)
    plain = PlainEncoder(llama, sequences_of(llama), fast)
    del fast.hidden_states.top.layers[0]
    assert (fast(ITEMS) - plain(ITEMS)).abs().max() > 1e-2


def test_batch_company_changes_no_vector(llama, tmp_path):
    fast = fast_encoder(llama, tmp_path, 2)
    alone = torch.cat([fast(ITEMS[n : n + 1]) for n in range(len(ITEMS))])
    torch.testing.assert_close(fast(ITEMS), alone, atol=1e-5, rtol=1e-4)


def test_recomputed_activations_give_the_same_gradient_under_dropout(llama, tmp_path):
    results = []
    for kept in (10**9, 0):
        fast = fast_encoder(llama, tmp_path, 2, kept=kept, dropout=0.3).train()
        results.append(outputs_and_gradients(fast, fast))
    torch.testing.assert_close(*results, atol=0, rtol=0)


def test_bfloat16_stays_close_to_float32(llama, tmp_path):
    half = Compute(torch.device("cpu"), torch.bfloat16)
    exact, rough = (
        fast_encoder(llama, tmp_path / "a", 2),
        fast_encoder(llama, tmp_path / "b", 2, compute=half, dtype="bfloat16"),
    )
    rough.load_state_dict(exact.state_dict())
    vectors = rough(ITEMS)
    vectors.sum().backward()
    assert torch.cosine_similarity(vectors, exact(ITEMS)).min() > 0.99
    assert all(
        p.dtype == torch.float32 and p.grad.isfinite().all() for p in rough.parameters() if p.requires_grad
    )
    assert json.loads((tmp_path / "b/manifest.json").read_text())["compute_dtype"] == "bfloat16"


def test_an_interrupted_cache_computes_only_its_missing_shards(llama, tmp_path):
    fast_encoder(llama, tmp_path, 1)
    kept, lost = shard(tmp_path, 0), shard(tmp_path, 1)
    inode, content = kept.stat().st_ino, lost.read_bytes()
    lost.unlink()
    fast_encoder(llama, tmp_path, 1)
    assert (kept.stat().st_ino, lost.read_bytes()) == (inode, content)


@pytest.mark.parametrize("damage", [lambda data: data[:-9], lambda data: data[:-1] + bytes([data[-1] ^ 1])])
def test_a_damaged_shard_is_named_and_a_resumed_run_makes_it_again(llama, tmp_path, damage):
    fast_encoder(llama, tmp_path, 0)
    path = shard(tmp_path, 1)
    path.write_bytes(damage(whole := path.read_bytes()))
    with pytest.raises(OnceError, match=f"{path.name} is damaged"):
        States([tmp_path])
    fast_encoder(llama, tmp_path, 0)
    assert path.read_bytes() == whole


def test_the_disk_is_checked_before_any_work(llama, tmp_path, monkeypatch):
    monkeypatch.setattr("shutil.disk_usage", lambda _: SimpleNamespace(free=1000))
    with pytest.raises(OnceError, match="Free some space"):
        fast_encoder(llama, tmp_path, 0)
    assert not list(tmp_path.glob("shard*"))


def test_the_cache_checks_itself_against_plain_attention(llama, tmp_path, monkeypatch):
    attend = Packing.attend
    monkeypatch.setattr(
        Packing, "attend", lambda *given, **options: attend(*given, **options).roll(1, dims=1)
    )
    with pytest.raises(OnceError, match="differs from the plain one"):
        fast_encoder(llama, tmp_path, 2)


def test_states_that_are_not_finite_are_an_error(tmp_path):
    folder = tiny.save_model(tmp_path / "model", "llama", rms_norm_eps=-1e9)
    with pytest.raises(OnceError, match="not finite"):
        fast_encoder(folder, tmp_path / "cache", 2)


@pytest.mark.parametrize(
    ("model_type", "changes", "message"),
    [
        (
            "llama",
            {"rope_parameters": {"rope_type": "dynamic", "factor": 2.0, "rope_theta": 1e4}},
            "dynamic RoPE",
        ),
        ("mistral", {"sliding_window": 8}, "attends to 8 at most"),
        ("gemma", {}, "not one of llama"),
    ],
)
def test_models_that_the_fast_path_would_get_wrong_are_refused(tmp_path, model_type, changes, message):
    folder = tiny.save_model(tmp_path / "model", model_type, **changes)
    with pytest.raises(OnceError, match=message):
        fast_encoder(folder, tmp_path / "cache", 1)


@pytest.mark.parametrize("name", ["smollm2-135m", "smollm2-360m", "bert-base", "minilm"])
def test_a_presets_depth_is_its_models(name):
    encoder = resolve({"encoder": name}).encoder
    assert Architecture.read(hub.pin(encoder.model, encoder.revision)[1]).depth == encoder.depth


def test_a_layers_size_is_read_from_the_config(llama):
    matrices = [p.numel() for p in Backbone(llama, CPU).layer(0).parameters() if p.dim() == 2]
    assert Architecture.read(llama).layer_parameters == sum(matrices)
