"""Vectors for items that training never saw, by the path that the pipeline's own items take."""

import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import polars as pl
import torch
from torch import Tensor

from once.arrays.ragged import Ragged
from once.assembly import Content, load_encoder
from once.dire.states import States
from once.encoders.tokenizing import tokenize
from once.errors import OnceError
from once.runtime.device import Compute
from once.serving.bundle import Bundle


@torch.no_grad()
def encode_unseen(bundle: Bundle, items: Sequence[Mapping[str, str]]) -> Tensor:
    """`[items, D]`, on the CPU."""
    config = bundle.config
    texts = {field: [(item.get(field) or "").strip() for item in items] for field in config.text.fields}
    for item, row in zip(items, zip(*texts.values(), strict=True), strict=True):
        if not any(row):
            raise OnceError(f"{dict(item)} has none of the text that the model reads: {', '.join(texts)}.")
    tokens = tokenize(pl.DataFrame(texts), bundle.tokenizer, config.text).to_arrow()
    compute = Compute.choose(exact=config.cache.exact)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        base = states = None
        if config.cache.revision:
            # Imported here because transformers takes seconds to load.
            from once.dire.backbone import Backbone
            from once.dire.caching import write_cache

            base = bundle.base()
            sequences = Ragged.from_arrow(tokens["tokens"])
            write_cache(
                Backbone(base, compute),
                sequences,
                Path(scratch),
                frozen=config.cache.frozen_layers,
                dtype=config.cache.dtype,
            )
            states = States([Path(scratch)])
        encoder = load_encoder(config, Content(tokens, states, base), compute, bundle.weights)
        return encoder(np.arange(len(items))).cpu()
