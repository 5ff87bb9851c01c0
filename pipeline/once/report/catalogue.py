"""What a model recommends from the whole catalogue, for a fixed sample of the test users."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch

from once.serving.bundle import Bundle
from once.serving.model import Model
from once.storage.hashing import derive_seed

TOP = 10
SHOWN_USERS = 4
SHOWN_TITLES = 5
USERS = 1000
COSTLY_SCORES = 50_000


def survey(bundle: Bundle, users: Sequence[str], *, costly: bool) -> dict[str, Any]:
    """A `costly` model, which cannot score by one matrix product, gets fewer users."""
    model = Model(bundle)
    items = len(bundle.items)
    count = np.clip(COSTLY_SCORES // items, SHOWN_USERS, USERS) if costly else USERS
    sample = sorted(users, key=derive_seed)[:count]
    tops = pa.concat_tables(model.recommend_all(users=sample, k=TOP))
    rows = pc.index_in(tops["item_id"], bundle.items["item_id"]).to_numpy()
    lists = np.split(rows, np.flatnonzero(tops["rank"].to_numpy() == 1)[1:])
    shown = np.bincount(rows, minlength=items)
    shown_users = [
        {"history": model.history(user), "top": tops.filter(pc.field("user_id") == user)["title"].to_pylist()}
        for user in sample[: 5 * SHOWN_USERS]
    ]
    return {
        "users": len(sample),
        "top": TOP,
        "coverage": np.count_nonzero(shown) / items,
        "most_coverage": min(1.0, len(rows) / items),
        # The share of one user's list that is on another's too.
        "overlap": float((shown * (shown - 1)).sum() / max(1, len(rows) * (len(sample) - 1))),
        "diversity": float(np.mean([_diversity(bundle.vectors.take(row).table) for row in lists])),
        "categories": float(
            np.mean([len(set(bundle.vectors.take(row).categories.tolist()) - {0}) for row in lists])
        ),
        "examples": [
            {
                "clicks": len(r["history"]),
                "history": r["history"][-SHOWN_TITLES:],
                "top": r["top"][:SHOWN_TITLES],
            }
            for r in shown_users
            if r["history"]
        ][:SHOWN_USERS],
    }


def _diversity(vectors: torch.Tensor) -> float:
    """One less the mean cosine between two items of a list."""
    distances = torch.pdist(torch.nn.functional.normalize(vectors))
    return float(distances.square().mean() / 2) if len(distances) else 0.0
