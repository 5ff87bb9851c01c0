"""The `tokenize` and `tokenize_synthetic` stages: the items' text → tokens."""

import logging
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow.parquet as pq
from tokenizers import Tokenizer

from once.arrays.ragged import Array
from once.config.params import load_settings
from once.config.plans import SyntheticPlan, TokenizePlan
from once.data.files.glove import read_glove
from once.data.files.vectors import read_vectors
from once.data.profiles import distinct_terms
from once.data.written import like_real_items, with_written_fields
from once.dire.concator import load_tokenizer
from once.encoders.tokenizing import filled_fields, require_known_tokens, tokenize, tokenize_and_count
from once.encoders.vocabulary import learn_vocabulary
from once.steps.encoder_files import encoder_folder
from once.steps.encoder_plans import planned_file
from once.storage import hub
from once.workspace.paths import Workspace

logger = logging.getLogger(__name__)


def tokenize_items(workspace: Workspace) -> None:
    """Tokenize the real items, with their summaries, and say how much text each field's limit cut."""
    plan = workspace.read_plan("tokenize", TokenizePlan)
    if plan.vectors:
        _save_item_vectors(workspace, plan, plan.vectors)
        return
    summaries = pl.read_parquet(workspace.folder("summarize") / "summaries.parquet")
    items = with_written_fields(pl.read_parquet(workspace.folder("ingest") / "items.parquet"), summaries)
    fields = filled_fields(items, plan)
    if plan.revision:
        tokenizer = load_tokenizer(encoder_folder(workspace, plan.revision, hub.TEXT_FILES))
    else:
        tokenizer = learn_vocabulary(text for field in fields for text in items[field])
    require_known_tokens(items["title" if "title" in fields else fields[0]], tokenizer)
    tokens, lengths = tokenize_and_count(items, tokenizer, plan)
    _report_cuts({field: lengths[field] for field in fields}, plan.fields)
    with workspace.output("tokenize") as folder:
        tokens.write_parquet(folder / "tokens.parquet")
        (folder / "tokenizer.json").write_bytes(tokenizer.to_str().encode())
        if plan.glove:
            _save_word_vectors(workspace, plan.glove, tokenizer, folder / "vectors.npy")


def tokenize_generated_items(workspace: Workspace) -> None:
    """Tokenize the generated items, then any profiles' terms. They never re-run the real items' cache."""
    plan = workspace.read_plan("tokenize_synthetic", SyntheticPlan)
    items = pl.read_parquet([workspace.folder(stage) / "items.parquet" for stage in ("generate", "chain")])
    items = like_real_items(items, plan.fields)
    texts = pl.concat([items, _terms(workspace, plan)], how="diagonal").fill_null("") if plan.terms else items
    tokens = tokenize(texts, load_tokenizer(workspace.folder("tokenize")), plan)
    with workspace.output("tokenize_synthetic") as folder:
        tokens.write_parquet(folder / "tokens.parquet")
        items.select("user", "category").write_parquet(folder / "items.parquet")


def _terms(workspace: Workspace, plan: SyntheticPlan) -> pl.DataFrame:
    """Each of the profiles' terms as an item that has no other text."""
    terms = distinct_terms(pq.read_table(workspace.folder("profile") / "profiles.parquet"))
    return pl.DataFrame({"title" if "title" in plan.fields else next(iter(plan.fields)): terms})


def _report_cuts(lengths: Mapping[str, Array], limits: Mapping[str, int]) -> None:
    for field, counts in lengths.items():
        lost = np.maximum(counts - limits[field], 0)
        logger.info(
            "tokenize: %s: the limit of %d tokens cut %s of %s items, and %.0f%% of the tokens.",
            field,
            limits[field],
            f"{np.count_nonzero(lost):,}",
            f"{np.count_nonzero(counts):,}",
            100 * lost.sum() / max(counts.sum(), 1),
        )


def _save_item_vectors(workspace: Workspace, plan: TokenizePlan, planned: str) -> None:
    file = planned_file("vectors", load_settings(workspace.params).encoder.vectors, planned)
    vectors = read_vectors(file, pl.read_parquet(workspace.folder("ingest") / "items.parquet")["item_id"])
    logger.info("tokenize: %s gives each item a vector of %d numbers.", file, vectors.shape[1])
    tokenizer = learn_vocabulary([])
    with workspace.output("tokenize") as folder:
        tokenize(pl.DataFrame({"vector": vectors}), tokenizer, plan).write_parquet(folder / "tokens.parquet")
        (folder / "tokenizer.json").write_bytes(tokenizer.to_str().encode())


def _save_word_vectors(workspace: Workspace, planned: str, tokenizer: Tokenizer, path: Path) -> None:
    file = planned_file("glove", load_settings(workspace.params).encoder.glove, planned)
    vectors = read_glove(file, tokenizer.get_vocab())
    np.save(path, vectors)
    logger.info("tokenize: %s has %.0f%% of the words.", file, 100 * np.isfinite(vectors[:, 0]).mean())
