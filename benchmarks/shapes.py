"""Random language models, items and impressions of real shape."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import torch
from safetensors.torch import save_file
from transformers import LlamaConfig, LlamaModel

from once.arrays.ragged import Array, Ragged
from once.data.examples import Cases
from once.data.log import Log
from once.data.users import Augmentations, UserBuilder

# Layers, width, the MLP's width, heads, and key-value heads.
MODELS = {
    "narrow": (4, 64, 256, 4, 4),
    "smollm2-135m": (30, 576, 1536, 9, 3),
    "llama-7b": (32, 4096, 11008, 32, 32),
    "llama-13b": (40, 5120, 13824, 40, 40),
}
VOCABULARY = 32_000
rng = np.random.default_rng(0)


def popular(items: int, count: int) -> Array:
    return (items * rng.random(count) ** 4).astype(np.int64)


def write_model(folder: Path, name: str, depth: int | None = None) -> Path:
    """All layers have the same weights, each in a file of its own, so that writing needs little memory."""
    layers, width, inner, heads, shared = MODELS[name]
    config = LlamaConfig(
        vocab_size=VOCABULARY,
        hidden_size=width,
        intermediate_size=inner,
        num_hidden_layers=1,
        num_attention_heads=heads,
        num_key_value_heads=shared,
    )
    torch.manual_seed(0)
    model = LlamaModel(config).bfloat16()
    config.num_hidden_layers = depth or layers
    config.save_pretrained(folder)
    for number in range(config.num_hidden_layers):
        save_file(
            model.layers[0].state_dict(prefix=f"layers.{number}."), folder / f"model-{number}.safetensors"
        )
    del model.layers
    save_file(model.state_dict(), folder / "model.safetensors")
    return folder


def titles(items: int) -> Ragged:
    """As in MIND: an opening, one of 18 categories, a marker, and about 14 tokens of the item's own."""
    own = np.random.default_rng(1)
    lengths = own.normal(14.5, 4, items).round().clip(3, 20).astype(int)
    heads = Ragged.from_lists([[1, 2, 3, 4, 5, 6, 10 + kind, 4, 7, 6] for kind in own.integers(0, 18, items)])
    return heads.extend(
        Ragged.from_lengths((VOCABULARY * own.random(lengths.sum()) ** 6).astype(int), lengths)
    )


def impressions(count: int, items: int) -> Cases:
    """As in MIND: 37 candidates, the first of them a click, and 24 items of history."""
    history, candidates = (
        Ragged.from_lengths(popular(items, lengths.sum()), lengths)
        for lengths in (rng.geometric(1 / 30, count).clip(max=50), 1 + rng.geometric(1 / 36.4, count))
    )
    clicked = (candidates.columns == 0) | (candidates.columns > 1) & (
        rng.random(len(candidates.values)) < 0.014
    )
    rows = len(history.values)
    log = Log(history, np.ones(rows, bool), np.arange(rows), np.zeros(rows, np.uint8))
    builder = UserBuilder(log, Augmentations.none(count), history=50, repeats=False, dislikes=False)
    labels = candidates.with_values(clicked.astype(np.int8))
    ids = pa.chunked_array([np.arange(count)])
    return Cases(
        builder, ids, log.latest(), candidates.where(clicked), candidates, labels, np.zeros(count, bool)
    )


def categories(items: int) -> Array:
    return 1 + np.arange(items) % 18
