"""The natural concator: an item's fields as one sentence-like token sequence."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, takewhile
from operator import eq
from pathlib import Path
from typing import TypeVar

import numpy as np
from tokenizers import Tokenizer

from once.arrays.ragged import Array, Ragged
from once.errors import OnceError
from once.storage import hub

BATCH = 4096  # texts
Row = TypeVar("Row")


def load_tokenizer(folder: Path) -> Tokenizer:
    """The tokenizer in a folder, set to neither pad nor truncate."""
    path = folder / "tokenizer.json"
    tokenizer = Tokenizer.from_file(str(path)) if path.is_file() else _converted_tokenizer(folder)
    tokenizer.no_padding()
    tokenizer.no_truncation()
    tokenizer.encode_special_tokens = True  # "</s>" in a title is text
    return tokenizer


def _converted_tokenizer(folder: Path) -> Tokenizer:
    """An older model has only a vocabulary. Given none, the library would make up an empty tokenizer."""
    if not any((folder / name).is_file() for name in hub.VOCABULARIES):
        raise OnceError(f"{folder} holds no tokenizer.json. Save the model's fast tokenizer there.")
    from transformers import AutoTokenizer  # takes seconds to load

    try:
        return AutoTokenizer.from_pretrained(folder, trust_remote_code=False).backend_tokenizer
    except (OSError, ValueError, AttributeError, ImportError) as error:
        raise OnceError(f"{folder} holds no tokenizer.json, and none can be made for it: {error}") from error


def concatenate(
    tokenizer: Tokenizer,
    columns: Mapping[str, Sequence[str]],
    *,
    limits: Mapping[str, int],
    opening: str,
    marker: str,
) -> tuple[Ragged, Array]:
    """`opening`, then each field of `limits` that is not empty, behind its marker and cut to its limit.

    The second result says how many tokens precede each item's own text.
    """
    fields = {field: cut_field(tokenizer, columns[field], limit)[0] for field, limit in limits.items()}
    return join_fields(tokenizer, fields, opening=opening, marker=marker)[:2]


def cut_field(tokenizer: Tokenizer, texts: Sequence[str], limit: int) -> tuple[list[str], Array]:
    """Each text with a space before it, cut to `limit` tokens, and how many tokens each had in all."""
    cut = {"": ""}
    lengths = {"": 0}
    for batch in in_batches([text for text in dict.fromkeys(texts) if text]):
        encodings = tokenizer.encode_batch([f" {text}" for text in batch], add_special_tokens=False)
        for text, encoding in zip(batch, encodings, strict=True):
            lengths[text] = len(encoding)
            cut[text] = f" {text}"
            if len(encoding) > limit:
                cut[text] = cut[text][: encoding.offsets[limit][0]].rstrip()
    return [cut[text or ""] for text in texts], np.array([lengths[text or ""] for text in texts], np.int64)


def join_fields(
    tokenizer: Tokenizer, fields: Mapping[str, Sequence[str]], *, opening: str, marker: str
) -> tuple[Ragged, Array, list[str]]:
    """From fields that `cut_field` gave: each item's tokens, how many precede its own words, its text."""
    markers = [f" {marker.format(field=field)}".rstrip() for field in fields]
    starts = {first: tokenizer.encode(opening + first).ids for first in ("", *markers)}
    parts = [Ragged.from_lists([])]
    openings = []
    joined = []
    for rows in in_batches(list(zip(*fields.values(), strict=True))):
        items = [[(mark, text) for mark, text in zip(markers, row, strict=True) if text] for row in rows]
        texts = [opening + "".join(chain.from_iterable(item)) for item in items]
        sequences = [encoding.ids for encoding in tokenizer.encode_batch_fast(texts)]
        parts.append(Ragged.from_lists(sequences))
        joined += texts
        for item, tokens in zip(items, sequences, strict=True):
            start = starts[item[0][0] if item else ""]
            openings.append(sum(takewhile(bool, map(eq, start, tokens))))
    return Ragged.stack(parts), np.array(openings, np.int32), joined


def in_batches(rows: Sequence[Row]) -> Iterator[list[Row]]:
    """An encoding takes some hundred bytes for each token, so a catalogue is tokenized a part at a time."""
    return (list(rows[start : start + BATCH]) for start in range(0, len(rows), BATCH))
