"""Bring the contents of an older export to the present format, in memory. Its files stay as they are."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor

from once.arrays.ragged import Ragged
from once.data.log import NO_TIME

HISTORY_ENCODERS: dict[str, dict[str, Any]] = {
    "additive": {"_target_": "once.models.history.AdditiveHistory"},
    "convolution": {"_target_": "once.models.history.ConvolutionHistory"},
    "self_attention": {"_target_": "once.models.history.SelfAttentionHistory"},
    "fastformer": {"_target_": "once.models.history.FastformerHistory"},
    "transformer": {"_target_": "once.models.history.TransformerHistory"},
    "long_and_short_term": {"_target_": "once.models.history.LongAndShortTerm"},
    "poly_attention": {"_target_": "once.models.history.PolyAttention", "interests": 32},
    "local_activation": {"_target_": "once.models.history.LocalActivation"},
    "behavior_sequence": {"_target_": "once.models.history.BehaviorSequence"},
}
INTERACTIONS = {
    "dot": "once.models.interaction.Dot",
    "target_aware": "once.models.interaction.TargetAware",
    "deep": "once.models.interaction.Deep",
    "deep_and_cross": "once.models.interaction.DeepAndCross",
    "inner_product": "once.models.interaction.InnerProduct",
}
FUSIONS = {"mean": "once.encoders.dire.MeanFusion", "attention": "once.encoders.dire.AttentionFusion"}
RENAMED = {
    "content.reader.": "content.hidden_states.",
    "recommender.identities": "recommender.item_embedding",
    "recommender.newcomer": "recommender.empty_history",
    "recommender.similarity.appeal": "recommender.item_prior",
    "recommender.similarity.forgetting": "recommender.recency_decay",
    "recommender.similarity.gate": "recommender.gate",
}
LONG_TERM = "recommender.history_encoder.long_term"


@dataclass(frozen=True)
class Contents:
    """An export's files as they were read, before any is interpreted."""

    manifest: dict[str, Any]
    weights: dict[str, Tensor]
    items: pa.Table
    users: pa.Table


def migrate(contents: Contents) -> Contents:
    return _from_version_1(contents) if contents.manifest["version"] == 1 else contents


def _from_version_1(old: Contents) -> Contents:
    weights = {_renamed(name): tensor for name, tensor in old.weights.items()}
    if LONG_TERM in weights:  # version 1 left out users with no impression, and kept the others' numbers
        weights[LONG_TERM] = weights[LONG_TERM][torch.tensor([*old.users["number"].to_pylist(), -1])]
    config = _config(
        old.manifest["trained"]["plan"], old.manifest["trained"]["sizes"] | {"users": len(old.users)}
    )
    manifest = old.manifest | {"version": 2, "config": config, "metrics": None, "final_fit": False}
    return Contents(manifest, weights, old.items.rename_columns({"readers": "popularity"}), _users(old.users))


def _renamed(name: str) -> str:
    for old, new in RENAMED.items():
        name = name.replace(old, new)
    return name


def _config(plan: dict[str, Any], sizes: dict[str, int]) -> dict[str, Any]:
    model = plan["model"]
    recipe = plan["recipe"]
    content = {
        "_target_": "once.encoders.words.WordEncoder",
        "words": model["words"],
        "views": model["views"],
    }
    if plan["revision"]:
        content = {"_target_": FUSIONS[recipe["fusion"]], "standardize": recipe["standardize"]}
    scorer = {"_target_": "once.models.recommender.Recommender"}
    if recipe["temperature"]:
        scorer = {
            "_target_": "once.models.residual.ResidualRecommender",
            "temperature": recipe["temperature"],
        }
    profiles = "residual" if recipe["residual_interests"] else "replace"
    return {
        "name": model["name"],
        "recipe": recipe["name"],
        "kind": "log",  # so that the items which `_users` lists as touched are never recommended
        "text": plan["text"],
        "cache": plan["cache"],
        "tuned_layers": plan["tuned_layers"],
        "lora": recipe["lora"] if plan["lora"] else None,
        "pools_opening": not recipe["standardize"],
        "content_encoder": content,
        "history_encoder": HISTORY_ENCODERS[model["history_encoder"]],
        "interaction": {"_target_": INTERACTIONS[model["interaction"]]},
        "scorer": scorer,
        "evidence": None,
        "item_embedding": bool(recipe["item_id_lr"]),
        "profiles": profiles if plan["profiles"] else "none",
        "width": recipe["width"],
        "dropout": recipe["dropout"],
        "history": None,
        "repeats": False,
        "sizes": sizes,
    }


def _users(old: pa.Table) -> pa.Table:
    """Version 1 kept no log. Each user gets one: all that they read, then their history as positives."""
    read, history, since = (Ragged.from_arrow(old[name]) for name in ("read", "history", "since"))
    events = read.extend(history).extend(since)
    zeros = np.zeros(len(old), np.int64)
    return pa.table(
        {
            "user_id": old["user_id"],
            "snapshot_length": zeros,
            "items": events.to_arrow(),
            "positive": events.with_values(events.columns >= read.lengths[events.rows]).to_arrow(),
            "counted": events.with_values(np.zeros(len(events.values), bool)).to_arrow(),
            "time": events.with_values(np.full(len(events.values), NO_TIME)).to_arrow(),
            "generated": Ragged.empty(len(old)).to_arrow(),  # they stand in the history
            "topics": old["topics"],
            "regions": old["regions"],
            "start": zeros,
            "end": events.lengths,
            "scored_end": events.lengths - since.lengths,
        }
    )
