"""The generated items' text → tokens, apart from the real items', so that those keep their cache."""

import polars as pl

from once.config.plans import TokenizePlan
from once.dire.concator import load_tokenizer
from once.tokenizing import tokenize
from once_stages.files import DATA, output, read_plan


def main() -> None:
    plan = read_plan("tokenize_synthetic", TokenizePlan)
    items = pl.read_parquet([DATA / stage / "items.parquet" for stage in ("generate", "chain")])
    tokens = tokenize(items, load_tokenizer(DATA / "tokenize"), plan).with_columns(items["user"])
    tokens.write_parquet(output("tokenize_synthetic") / "tokens.parquet")
