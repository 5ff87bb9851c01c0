"""The real items' text → tokens."""

import polars as pl

from once import hub
from once.config.plans import TokenizePlan
from once.dire.concator import load_tokenizer
from once.dire.vocabulary import learn_vocabulary
from once.paths import locate_model
from once.tokenizing import require_text, tokenize
from once_stages.files import DATA, INGEST, output, read_plan
from once_stages.run import planned_settings


def main() -> None:
    plan = read_plan("tokenize", TokenizePlan)
    summaries = pl.read_parquet(DATA / "summarize/summaries.parquet")
    items = pl.read_parquet(INGEST / "items.parquet").update(summaries, on="item_id")
    require_text(items, plan)
    if model := planned_settings("tokenize").encoder.model:
        tokenizer = load_tokenizer(hub.fetch(locate_model(model), plan.revision, hub.TEXT_FILES))
    else:
        tokenizer = learn_vocabulary(text for field in plan.fields for text in items[field])
    folder = output("tokenize")
    tokenize(items, tokenizer, plan).write_parquet(folder / "tokens.parquet")
    tokenizer.save(str(folder / "tokenizer.json"))
