"""The generated items' text → tokens, apart from the real items', so that those keep their cache."""

import polars as pl

from once.config.plans import TokenizePlan
from once.dire.concator import load_tokenizer
from once.encoders.tokenizing import tokenize
from once.workspace.paths import DATA, Workspace, output, read_plan


def main(workspace: Workspace) -> None:
    plan = read_plan("tokenize_synthetic", TokenizePlan)
    items = pl.read_parquet([DATA / stage / "items.parquet" for stage in ("generate", "chain")])
    tokens = tokenize(items, load_tokenizer(DATA / "tokenize"), plan)
    with output("tokenize_synthetic") as folder:
        tokens.write_parquet(folder / "tokens.parquet")
        items.select("user", "category").write_parquet(folder / "items.parquet")
