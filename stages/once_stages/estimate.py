"""`once estimate`: what the stages after `ingest` will take. It is not in the DAG, and writes no output."""

import numpy as np
import polars as pl

from once import hub
from once.config.plans import Asked, CachePlan, TokenizePlan, TrainPlan
from once.config.settings import Settings
from once.dire.architecture import Architecture
from once.dire.concator import load_tokenizer
from once.dire.trie import Trie
from once.estimate import caching_seconds, duration, tuning_seconds
from once.genre.budget import CAP, DEFAULT_CAP
from once.genre.exports import read_replies
from once.genre.journal import open_journal
from once.machine import setting
from once.paths import locate_model
from once.ragged import Ragged
from once.tokenizing import tokenize
from once_stages.files import INGEST, REPLIES, read_plan
from once_stages.preflight import local_seconds, remaining
from once_stages.run import planned_settings
from once_stages.shared_replies import import_missing

DESCRIPTION_TOKENS = 30  # that the summarizer typically adds to an item


def main() -> None:
    settings = planned_settings("train")
    if settings.llm.backend == "release" or not settings.augment.tasks:
        print("GENRE: no requests, $0.")
    else:
        _genre(settings.llm)
    if settings.encoder.model is None:
        print("DIRE: off, so there is no cache.")
    else:
        _dire(settings, locate_model(settings.encoder.model))


def _genre(llm: Asked) -> None:
    with open_journal() as journal:
        journal.add(read_replies(REPLIES).values())
        import_missing(journal)
        estimates = remaining(llm, journal)
    rows = {
        task: (e.rows, e.requests, e.input_tokens, e.output_tokens, e.usd) for task, e in estimates.items()
    }
    rows["total"] = total = tuple(sum(row[n] for row in rows.values()) for n in range(5))  # type: ignore[assignment]
    print(f"{'stage':10}{'rows':>11}{'requests':>11}{'input tokens':>15}{'output tokens':>15}{'dollars':>11}")
    for task, row in rows.items():
        print("{:10}{:11,}{:11,}{:15,}{:15,}{:11,.4f}".format(task, *row))
    print("Requests leave out repeats, and the replies that are kept already.")
    if llm.backend == "local":
        seconds = local_seconds(llm, sum(estimate.local_tokens for estimate in estimates.values()))
        print(f"GENRE: about {duration(seconds)} with the local model on this machine.")
    else:
        cap = setting(CAP, DEFAULT_CAP, least=0)
        print(f"GENRE: {'above' if total[-1] > cap else 'within'} the cap of ${cap:g}, which {CAP} sets.")


def _dire(settings: Settings, name: str) -> None:
    cache, train = read_plan("cache", CachePlan), read_plan("train", TrainPlan)
    folder = hub.fetch(name, cache.revision, hub.TEXT_FILES)
    model, items = Architecture.read(folder), pl.read_parquet(INGEST / "items.parquet")
    tokens = tokenize(items, load_tokenizer(folder), read_plan("tokenize", TokenizePlan))
    nodes = len(Trie.build(Ragged.from_arrow(tokens.to_arrow()["tokens"]), causal=model.family.causal).tokens)
    if "cs" in settings.augment.tasks and settings.summary_field == "description":
        nodes += items.height * min(DESCRIPTION_TOKENS, settings.fields["description"])
    size = nodes * model.width * (4 if cache.dtype == "float32" else 2)
    seconds = caching_seconds(nodes, cache.frozen_layers, model)
    print(f"cache: {nodes:,} tokens, {size / 1e9:.3f} GB on disk, about {duration(seconds)} from scratch.")
    if train.tuned_layers:
        encoded = _items_in_an_epoch(train) * nodes // items.height
        epoch = tuning_seconds(encoded, train.tuned_layers, model, lora=train.lora)
        most = duration(epoch * train.epochs * len(train.seeds))
        print(f"train: about {duration(epoch)} an epoch, and {most} if no seed stops early.")


def _items_in_an_epoch(plan: TrainPlan) -> int:
    """The distinct items of one batch, times the number of batches."""
    train = pl.scan_parquet(INGEST / "impressions.parquet").filter(split="train").collect()
    clicks = int(train["labels"].list.sum().sum())
    batch = train.sample(min(plan.recipe.batch_size, train.height), seed=0)
    seen = pl.concat([batch["history"], batch["candidates"].list.head(1 + plan.recipe.negatives)])
    return seen.explode().n_unique() * int(np.ceil(clicks / plan.recipe.batch_size))
