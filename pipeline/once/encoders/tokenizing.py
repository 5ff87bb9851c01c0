"""A table of items → a table of tokens, for either kind of encoder."""

import polars as pl
from tokenizers import Tokenizer

from once.config.plans import TokenizePlan
from once.dire.concator import concatenate
from once.encoders.vocabulary import split_words
from once.errors import OnceError


def tokenize(items: pl.DataFrame, tokenizer: Tokenizer, plan: TokenizePlan) -> pl.DataFrame:
    """A language model gets the columns `tokens` and `opening`, a length. Words get one for each field."""
    limits = plan.fields
    texts = {field: items[field].to_list() if field in items else [""] * items.height for field in limits}
    if plan.revision is None:
        return pl.DataFrame(
            {field: split_words(tokenizer, texts[field], limit).to_arrow() for field, limit in limits.items()}
        )
    noun = "news article" if plan.domain == "news" else plan.domain
    opening, marker = plan.concator.opening.format(noun=noun), plan.concator.marker
    tokens, openings = concatenate(tokenizer, texts, limits=limits, opening=opening, marker=marker)
    return pl.DataFrame({"tokens": tokens.to_arrow(), "opening": openings})


def require_text(items: pl.DataFrame, plan: TokenizePlan) -> None:
    filled = [field for field in items.columns[1:] if (items[field] != "").any()]
    if not set(filled) & set(plan.fields):
        raise OnceError(
            f"No item has a {' or '.join(plan.fields)}. "
            f"Choose overrides.dataset.fields among: {', '.join(filled)}."
        )
