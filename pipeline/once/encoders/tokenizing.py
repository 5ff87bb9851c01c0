"""A table of items → a table of tokens, for either kind of encoder."""

import json

import polars as pl
from tokenizers import Encoding, Tokenizer

from once.arrays.ragged import Array
from once.config.plans import TokenizePlan
from once.dire.concator import cut_field, join_fields
from once.encoders.vocabulary import split_words
from once.errors import OnceError

CHECKED_TEXTS = 2000  # a sample of this size shows whether a tokenizer knows the items' script


def tokenize(items: pl.DataFrame, tokenizer: Tokenizer, plan: TokenizePlan) -> pl.DataFrame:
    """A row for each item.

    A language model gets the columns `text`, its `tokens`, and `opening`, the number of those before the
    item's own words. The word-level encoder gets a column of tokens for each field. The user's own vectors
    pass through as `vector`.
    """
    if plan.vectors:
        return pl.DataFrame({"vector": items.get_column("vector", default=[])}).cast(pl.List(pl.Float32))
    return tokenize_and_count(items, tokenizer, plan)[0]


def tokenize_and_count(
    items: pl.DataFrame, tokenizer: Tokenizer, plan: TokenizePlan
) -> tuple[pl.DataFrame, dict[str, Array]]:
    """The table of `tokenize`, and for each field how many tokens each item had before the limit cut them."""
    texts = {
        field: items[field].to_list() if field in items else [""] * items.height for field in plan.fields
    }
    lengths = {}
    if plan.revision is None:
        columns = {}
        for field, limit in plan.fields.items():
            words, lengths[field] = split_words(tokenizer, texts[field], limit)
            columns[field] = words.to_arrow()
        return pl.DataFrame(columns), lengths
    for field, limit in plan.fields.items():
        texts[field], lengths[field] = cut_field(tokenizer, texts[field], limit)
    noun = "news article" if plan.domain == "news" else plan.domain
    opening = plan.concator.opening.format(noun=noun)
    tokens, openings, joined = join_fields(tokenizer, texts, opening=opening, marker=plan.concator.marker)
    return pl.DataFrame(
        {"tokens": tokens.to_arrow(), "opening": openings, "text": pl.Series(joined, dtype=pl.String)}
    ), lengths


def filled_fields(items: pl.DataFrame, plan: TokenizePlan) -> list[str]:
    """The plan's fields that some item has. It is an error if there is none."""
    filled = [field for field in items.columns[1:] if (items[field] != "").any()]
    if not set(filled) & set(plan.fields):
        raise OnceError(
            f"No item has a {' or '.join(plan.fields)}. "
            f"Choose overrides.dataset.fields among: {', '.join(filled)}."
        )
    return [field for field in plan.fields if field in filled]


def require_known_tokens(column: pl.Series, tokenizer: Tokenizer) -> None:
    """Refuse a tokenizer under which most of the texts are at least half unknown tokens."""
    model = json.loads(tokenizer.to_str())["model"]
    unknown = tokenizer.token_to_id(model["unk_token"]) if model.get("unk_token") else model.get("unk_id")
    filled = column.filter(column != "")
    texts = filled.sample(min(CHECKED_TEXTS, len(filled)), seed=0).to_list()
    encodings = tokenizer.encode_batch(texts, add_special_tokens=False)
    lost = [text for text, encoding in zip(texts, encodings, strict=True) if _is_lost(encoding, unknown)]
    if 2 * len(lost) > len(texts):
        raise OnceError(
            f"The encoder cannot read the {column.name} of {len(lost) / len(texts):.0%} of the items, such "
            f"as {lost[0][:60]!r}: it becomes mostly unknown tokens. Choose an encoder that knows the "
            "language, such as sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2."
        )


def _is_lost(encoding: Encoding, unknown: int | None) -> bool:
    """Characters are counted, not tokens, since one unknown token may stand for a whole sentence."""
    widths = [stop - start for start, stop in encoding.offsets]
    lost = sum(width for token, width in zip(encoding.ids, widths, strict=True) if token == unknown)
    return lost > 0 and 2 * lost >= sum(widths)
