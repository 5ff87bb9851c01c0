"""The real items' text → tokens."""

import numpy as np
import polars as pl

from once.config.plans import TokenizePlan
from once.data.files.glove import read_glove
from once.dire.concator import load_tokenizer
from once.encoders.tokenizing import require_text, tokenize
from once.encoders.vocabulary import learn_vocabulary
from once.steps.run import planned_settings
from once.storage import hub
from once.storage.locations import locate, locate_model
from once.workspace.paths import DATA, INGEST, Workspace, output, read_plan


def main(workspace: Workspace) -> None:
    plan = read_plan("tokenize", TokenizePlan)
    summaries = pl.read_parquet(DATA / "summarize/summaries.parquet")
    items = pl.read_parquet(INGEST / "items.parquet").update(summaries, on="item_id")
    require_text(items, plan)
    encoder = planned_settings("tokenize").encoder
    if encoder.model:
        tokenizer = load_tokenizer(hub.fetch(locate_model(encoder.model), plan.revision, hub.TEXT_FILES))
    else:
        tokenizer = learn_vocabulary(text for field in plan.fields for text in items[field])
    with output("tokenize") as folder:
        tokenize(items, tokenizer, plan).write_parquet(folder / "tokens.parquet")
        (folder / "tokenizer.json").write_bytes(tokenizer.to_str().encode())
        if encoder.glove:
            vectors = read_glove(locate(encoder.glove), tokenizer.get_vocab())
            np.save(folder / "vectors.npy", vectors)
            print(f"tokenize: {encoder.glove} has {np.isfinite(vectors[:, 0]).mean():.0%} of the words.")
