"""Content vectors for items that training never saw, by the path that the pipeline's own items take."""

import threading
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl
import pyarrow as pa
import torch
from torch import Tensor

from once.assembly import Content, load_encoder, reread
from once.data.files.vectors import as_vectors
from once.dire.states import HeldStates
from once.encoders.base import ContentEncoder
from once.encoders.tokenizing import tokenize
from once.errors import OnceError, RequestError
from once.runtime.device import Compute
from once.serving.bundle import Bundle

if TYPE_CHECKING:
    from once.dire.frozen_models import FrozenModel

BATCH = 1024  # items whose states are in memory at a time
Fields = Mapping[str, Any]


class ItemEncoder:
    """A trained model's content encoder for new items. It loads at first use, and threads may share it."""

    def __init__(self, bundle: Bundle) -> None:
        self._bundle = bundle
        self._config = bundle.config
        self._lock = threading.Lock()
        self._encoder: ContentEncoder | None = None

    @property
    def reads_text(self) -> bool:
        """If it does not, each item must bring its `vector`."""
        return self._config.vectors is None

    def warm_up(self) -> None:
        """Load everything now, so that the first real item does not wait."""
        vector = [0.0] * self._config.sizes.vector_width
        self.encode([dict.fromkeys(self._config.text.fields, "a") | {"vector": vector}])

    def encode(self, items: Sequence[Fields]) -> Tensor:
        """`[items, D]` on the CPU. Keys that the model does not read are ignored."""
        parts = [torch.empty(0, self._config.width)]
        for start in range(0, len(items), BATCH):
            batch = items[start : start + BATCH]
            table = self._texts(batch) if self.reads_text else self._vectors(batch)
            with self._lock, torch.inference_mode(), torch.random.fork_rng(devices=[]):
                parts.append(
                    self._encode(tokenize(table, self._bundle.tokenizer, self._config.text).to_arrow())
                )
        return torch.cat(parts)

    def _texts(self, items: Sequence[Fields]) -> pl.DataFrame:
        texts = {
            field: [(item.get(field) or "").strip() for item in items] for field in self._config.text.fields
        }
        for item, row in zip(items, zip(*texts.values(), strict=True), strict=True):
            if not any(row):
                raise RequestError(
                    f"{dict(item)} has none of the text that the model reads: {', '.join(texts)}."
                )
        return pl.DataFrame(texts)

    def _vectors(self, items: Sequence[Fields]) -> pl.DataFrame:
        width = self._config.sizes.vector_width
        vectors = np.empty((len(items), width), np.float32)
        for row, item in enumerate(items):
            vector = _numbers(item.get("vector"))
            if vector.shape != (width,) or not np.isfinite(vector).all():
                raise RequestError(
                    f"{item.get('item_id') or item.get('title') or 'An item'} needs a `vector` of {width} "
                    "finite numbers: this model reads those of overrides.encoder.vectors, and no text.",
                    "vector",
                )
            vectors[row] = vector
        return pl.DataFrame({"vector": vectors})

    def _encode(self, tokens: pa.Table) -> Tensor:
        states = self._states(tokens) if self._config.cache.revision else None
        if self._encoder is None:
            base = self._bundle.base() if self._config.tuned_layers else None
            self._encoder = load_encoder(
                self._config, Content(tokens, states, base), self._compute, self._bundle.weights
            )
        else:
            self._encoder = reread(self._config, self._encoder, Content(tokens, states, None), self._compute)
        return self._encoder(np.arange(len(tokens))).float().cpu()

    def _states(self, tokens: pa.Table) -> HeldStates:
        model = self._frozen
        try:
            model.check_lengths(tokens)
        except OnceError as error:
            raise RequestError(f"{str(error).partition('. ')[0]}. Shorten its text.") from error
        states, paths = model.read(tokens, lambda _: None)
        return HeldStates(
            states,
            paths,
            pooled=model.pooled,
            causal=model.causal,
            frozen_layers=self._config.cache.frozen_layers,
        )

    @cached_property
    def _compute(self) -> Compute:
        return Compute.choose(exact=self._config.cache.exact)

    @cached_property
    def _frozen(self) -> "FrozenModel":
        from once.encoders.frozen import resident_model  # transformers takes seconds to load

        return resident_model(self._bundle.base(), self._config.cache, self._compute)


def _numbers(vector: Any) -> np.ndarray:
    """Empty if it is neither numbers, nor text that lists them."""
    if isinstance(vector, str):
        vector = as_vectors(pl.Series([vector]))[0]
    try:
        with np.errstate(over="ignore"):
            return np.asarray(vector, np.float32)
    except (TypeError, ValueError, OverflowError):
        return np.empty(0)
