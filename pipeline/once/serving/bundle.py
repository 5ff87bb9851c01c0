"""All that is needed to use one trained model, wherever it came from."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import torch
from tokenizers import Tokenizer
from torch import Tensor

from once.arrays.ragged import Ragged
from once.config.datasets import IngestPlan
from once.config.params import load_settings
from once.config.training import Trained
from once.dire.concator import load_tokenizer
from once.errors import OnceError
from once.steps import trained
from once.storage import hub
from once.storage.disk import read_json
from once.storage.hashing import digest, file_digest
from once.storage.locations import locate_model
from once.training.impressions import Impressions
from once.workspace.paths import DATA, INGEST, plan_file, read_plan


@dataclass(frozen=True)
class Bundle:
    manifest: Trained
    seed: int
    weights: dict[str, Tensor]
    items: pa.Table  # item_id, title, category, and how many `readers` each has
    vectors: Tensor  # of those items, and then of the synthetic ones
    categories: Tensor  # a number for each of `vectors`
    # user_id, and as numbers: the history, topics and regions of their latest impression, what has joined
    # that history `since`, and all that they have `read`.
    users: pa.Table
    tokenizer: Tokenizer
    base: Callable[[], Path]  # the language model's folder, which only an unseen item needs


def read_workspace(seed: int | None = None) -> Bundle:
    """The model that `train` last made."""
    if not all(
        path.exists() for path in [plan_file("ingest"), DATA / "train/manifest.json", *trained.TABLES]
    ):
        raise OnceError("There is no trained model here. Run `dvc repro` or `dvc pull` in a workspace.")
    manifest = Trained.model_validate(read_json(DATA / "train/manifest.json"))
    if manifest.tables != digest(*map(file_digest, trained.TABLES)):
        raise OnceError("The data has changed since the model was trained. Run `dvc repro`.")
    seed = manifest.plan.seeds[0] if seed is None else seed
    if seed not in manifest.plan.seeds:
        raise OnceError(f"Seed {seed} was not trained. Choose among {manifest.plan.seeds}.")

    additions, weights = trained.read_additions(manifest.plan), trained.read_seed(seed)
    impressions = Impressions.read(INGEST, None, additions)
    order = np.lexsort((impressions.clicked_before, impressions.user))
    latest = order[np.diff(impressions.user[order], append=-1) != 0]
    readers, known = impressions.readers.take(latest), pq.read_table(INGEST / "users.parquet")
    read = impressions.read_by(Ragged.from_arrow(known["history"]))
    users = {name: getattr(readers, name).to_arrow() for name in ("history", "topics", "regions")}
    users |= {"number": readers.user, "read": read.take(readers.user).to_arrow()}
    # Only in a user's own tables does a click join the later histories. MIND's and Goodreads' are fixed.
    grows = read_plan("ingest", IngestPlan).dataset["reader"] == "tables"
    clicks = impressions.clicks.take(latest)
    users["since"] = clicks.where(np.full(len(clicks.values), grows)).to_arrow()
    items = pq.read_table(INGEST / "items.parquet", columns=["item_id", "title", "category"])
    return Bundle(
        manifest=manifest,
        seed=seed,
        vectors=weights.pop("items"),
        weights=weights,
        items=items.append_column("readers", pa.array(np.bincount(read.values, minlength=len(items)))),
        categories=torch.tensor(additions.categories),
        users=pa.table({"user_id": known["user_id"].take(readers.user), **users}),
        tokenizer=load_tokenizer(trained.TOKENIZER.parent),
        base=lambda: _base(manifest.plan.revision),
    )


def _base(revision: str | None) -> Path:
    """Outputs hold no path, so params.yaml says where the language model is."""
    encoder = load_settings().encoder
    name = locate_model(encoder.model or "")
    if not encoder.model or (
        (encoder.revision or Path(name).is_dir()) and hub.pin(name, encoder.revision)[0] != revision
    ):
        raise OnceError(
            "The encoder in params.yaml is not the one that the model was trained with. Run `dvc repro`."
        )
    return hub.fetch(name, revision)
