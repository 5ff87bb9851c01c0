"""The natural concator: an item's fields as one sentence-like token sequence."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from tokenizers import Tokenizer

from once.errors import OnceError
from once.ragged import Ragged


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
) -> Ragged:
    """`opening`, then each field of `limits` that is not empty, behind its marker and cut to its limit."""
    fields = [
        [text and f" {marker.format(field=field)}{text}" for text in _cut(tokenizer, columns[field], limit)]
        for field, limit in limits.items()
    ]
    texts = [opening + "".join(parts) for parts in zip(*fields, strict=True)]
    return Ragged.from_lists([encoding.ids for encoding in tokenizer.encode_batch_fast(texts)])


def _cut(tokenizer: Tokenizer, texts: Sequence[str], limit: int) -> list[str]:
    spaced = [text and f" {text}" for text in texts]
    encodings = tokenizer.encode_batch(spaced, add_special_tokens=False)
    return [
        text if len(encoding) <= limit else text[: encoding.offsets[limit][0]].rstrip()
        for text, encoding in zip(spaced, encodings, strict=True)
    ]
