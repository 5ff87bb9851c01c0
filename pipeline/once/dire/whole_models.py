"""Frozen language models that run whole and padded, in their own libraries' code.

Only safetensors weights are read, and no code from a model's folder is run.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import torch
import transformers
from safetensors import SafetensorError
from torch import Tensor

from once.arrays.ragged import Ragged, split_by_cost
from once.dire.frozen_models import Advance, FrozenModel, sequences_of
from once.dire.states import one_node_each
from once.dire.stored_states import StoredStates
from once.errors import OnceError
from once.runtime.device import Compute

DOCUMENT_PROMPTS = ("document", "passage", "corpus")  # the names that sentence-transformers gives them
BATCH_TOKENS = {"cpu": 2048, "cuda": 32768}


class WholeModel(FrozenModel):
    """The last hidden states of any transformers model of text, or of an encoder-decoder's encoder."""

    def __init__(self, folder: Path, compute: Compute, *, dtype: torch.dtype) -> None:
        self.compute = compute
        self.dtype = dtype
        with _loading(folder):
            config = transformers.AutoConfig.from_pretrained(folder, trust_remote_code=False)
            has_encoder = type(config) in transformers.MODEL_FOR_TEXT_ENCODING_MAPPING
            kind = transformers.AutoModelForTextEncoding if has_encoder else transformers.AutoModel
            model, report = kind.from_pretrained(
                folder, trust_remote_code=False, output_loading_info=True, **_weights(compute)
            )
            if missing := sorted(name for name in report["missing_keys"] if "pooler" not in name):
                raise OnceError(f"No model*.safetensors file in {folder} holds {missing[0]}.")
            encoder = model.get_encoder() if model.config.is_encoder_decoder else model
            self._model = encoder.to(compute.device).eval()
            self.width = self._last_states(Ragged.from_lists([[0]])).shape[1]
        self.longest = max(0, getattr(config.get_text_config(), "max_position_embeddings", 0))

    def read(self, tokens: pa.Table, advance: Advance) -> tuple[Tensor, Ragged]:
        sequences = sequences_of(tokens)
        order = np.argsort(sequences.lengths, kind="stable")
        parts = []
        for run in split_by_cost(sequences.lengths[order], _batch_tokens(self.compute)):
            parts.append(self._last_states(sequences.take(order[run])).to("cpu", self.dtype))
            advance(len(parts[-1]))
        paths = Ragged.from_lengths(np.arange(len(sequences.values)), sequences.lengths[order])
        return _finite(torch.cat(parts)), paths.take(np.argsort(order))

    @torch.no_grad()
    def _last_states(self, sequences: Ragged) -> Tensor:
        """`[tokens, width]`."""
        padded = torch.as_tensor(sequences.padded(-1), device=self.compute.device).long()
        real = padded >= 0
        return self._model(input_ids=padded.clamp(min=0), attention_mask=real.long()).last_hidden_state[real]


class SentenceModel(FrozenModel):
    """The vector that sentence-transformers gives for an item's text, under the model's own prompt."""

    dtype = torch.float32
    pooled = True

    def __init__(self, folder: Path, compute: Compute, stored: StoredStates | None = None) -> None:
        """`stored` has last hidden states that the model gave earlier, which need only be pooled."""
        from sentence_transformers import SentenceTransformer  # takes seconds, and only this class needs it

        self.compute = compute
        self._stored = stored
        for pickled in folder.rglob("pytorch_model.bin"):
            if not any(pickled.parent.glob("model*.safetensors")):
                raise OnceError(f"{pickled} is a pickle, which is never opened. Save it as safetensors.")
        with _loading(folder):
            self._model = SentenceTransformer(
                str(folder), device=str(compute.device), local_files_only=True, model_kwargs=_weights(compute)
            ).eval()
            prompts = [
                self._model.prompts.get(name)
                for name in (*DOCUMENT_PROMPTS, self._model.default_prompt_name or "")
            ]
            self._prompt = next(filter(None, prompts), None)
            self.width = self._encode(["a"], 1).shape[1]

    def read(self, tokens: pa.Table, advance: Advance) -> tuple[Tensor, Ragged]:
        texts = tokens["text"].to_pylist()
        lengths = sequences_of(tokens).lengths
        vectors = self._pool_stored(texts, self._stored) if self._stored else {}
        if new := [row for row in range(len(texts)) if row not in vectors]:
            batch = max(1, int(_batch_tokens(self.compute) / lengths.mean()))
            vectors |= zip(new, self._encode([texts[row] for row in new], batch), strict=True)
        advance(int(lengths.sum()))
        return _finite(torch.stack([vectors[row] for row in range(len(texts))])), one_node_each(len(texts))

    def _encode(self, texts: list[str], batch: int) -> Tensor:
        vectors = self._model.encode_document(
            texts, prompt=self._prompt, batch_size=batch, convert_to_tensor=True, show_progress_bar=False
        )
        return vectors.to("cpu", torch.float32)

    @torch.no_grad()
    def _pool_stored(self, texts: list[str], stored: StoredStates) -> dict[int, Tensor]:
        """The vectors of the texts whose tokens, as the library itself makes them, have stored states."""
        vectors = {}
        for row, text in enumerate(texts):
            features = self._model.preprocess([text], prompt=self._prompt, task="document")
            for states in stored.find(Ragged.from_lists(features["input_ids"].tolist())).values():
                features["token_embeddings"] = states[None].to(self.compute.device, self.compute.dtype)
                features["attention_mask"] = features["attention_mask"].to(self.compute.device)
                for module in list(self._model)[1:]:
                    features = module(features)
                vectors[row] = features["sentence_embedding"][0].to("cpu", torch.float32)
        return vectors


def _weights(compute: Compute) -> dict[str, Any]:
    return {"dtype": compute.dtype, "use_safetensors": True}


def _batch_tokens(compute: Compute) -> int:
    return BATCH_TOKENS.get(compute.device.type, BATCH_TOKENS["cpu"])


def _finite(states: Tensor) -> Tensor:
    if not states.isfinite().all():
        raise OnceError(
            "The encoder gave states that are not finite. Try overrides.encoder.cache_dtype: float32."
        )
    return states


@contextmanager
def _loading(folder: Path) -> Iterator[None]:
    """Keep the libraries' reports off the screen, and turn their failures into one that names the model."""
    verbosity = transformers.logging.get_verbosity()
    bars = transformers.logging.is_progress_bar_enabled()
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        yield
    except (
        OSError,
        ValueError,
        TypeError,
        AttributeError,
        ImportError,
        RuntimeError,
        SafetensorError,
    ) as error:
        raise OnceError(
            f"{folder} cannot be used as an encoder. It must be a model of text with safetensors weights, "
            "and need no code of its own. Else compute its vectors, for overrides.encoder.vectors. "
            f"The library says: {str(error).strip().partition(chr(10))[0]}"
        ) from error
    finally:
        transformers.logging.set_verbosity(verbosity)
        if bars:
            transformers.logging.enable_progress_bar()
