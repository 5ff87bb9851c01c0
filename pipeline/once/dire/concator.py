"""The natural concator: an item's fields as one sentence-like token sequence."""

from collections.abc import Mapping, Sequence
from itertools import takewhile
from operator import eq
from pathlib import Path

import numpy as np
from tokenizers import Tokenizer

from once.arrays.ragged import Array, Ragged
from once.errors import OnceError


def load_tokenizer(folder: Path) -> Tokenizer:
    if not (folder / "tokenizer.json").is_file():
        raise OnceError(f"{folder} holds no tokenizer.json. Save the model's fast tokenizer there.")
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    tokenizer.no_padding()
    tokenizer.no_truncation()
    tokenizer.encode_special_tokens = True  # "</s>" in a title is text
    return tokenizer


def concatenate(
    tokenizer: Tokenizer,
    columns: Mapping[str, Sequence[str]],
    *,
    limits: Mapping[str, int],
    opening: str,
    marker: str,
) -> tuple[Ragged, Array]:
    """`opening`, then each field of `limits` that is not empty, behind its marker and cut to its limit.

    Also, for each item, how many tokens precede its own text.
    """
    markers = [f" {marker.format(field=field)}".rstrip() for field in limits]
    fields = [_cut(tokenizer, columns[field], limit) for field, limit in limits.items()]
    heads, texts = [], []
    for row in zip(*fields, strict=True):
        parts = [part for pair in zip(markers, row, strict=True) if pair[1] for part in pair]
        heads.append(opening + "".join(parts[:1]))
        texts.append(opening + "".join(parts))
    sequences = [encoding.ids for encoding in tokenizer.encode_batch_fast(texts)]
    starts = {head: tokenizer.encode(head).ids for head in set(heads)}
    shared = [
        sum(takewhile(bool, map(eq, starts[head], ids))) for head, ids in zip(heads, sequences, strict=True)
    ]
    return Ragged.from_lists(sequences), np.array(shared, np.int32)


def _cut(tokenizer: Tokenizer, texts: Sequence[str], limit: int) -> list[str]:
    spaced = [text and f" {text}" for text in texts]
    encodings = tokenizer.encode_batch(spaced, add_special_tokens=False)
    return [
        text if len(encoding) <= limit else text[: encoding.offsets[limit][0]].rstrip()
        for text, encoding in zip(spaced, encodings, strict=True)
    ]
