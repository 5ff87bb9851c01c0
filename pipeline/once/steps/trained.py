"""What a workspace's stages have made, as training, evaluation and serving read it."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from tokenizers import Tokenizer
from torch import Tensor

from once.assembly import Content
from once.config.training import Sizes, TrainPlan
from once.dire.states import MANIFEST, States
from once.storage.weights import read_weights
from once.training.impressions import Augmentations
from once.workspace.paths import DATA, INGEST

TOKENS = [DATA / stage / "tokens.parquet" for stage in ("tokenize", "tokenize_synthetic")]
TOKENIZER = DATA / "tokenize/tokenizer.json"
WORD_VECTORS = DATA / "tokenize/vectors.npy"
SYNTHETIC = DATA / "tokenize_synthetic/items.parquet"
PROFILES = DATA / "profile/profiles.parquet"
# With the caches, these are all that training reads.
TABLES = [
    *(INGEST / f"{name}.parquet" for name in ("items", "users", "impressions")),
    *TOKENS,
    SYNTHETIC,
    PROFILES,
]


def caches() -> list[Path]:
    return [DATA / stage for stage in ("cache", "cache_synthetic") if (DATA / stage / MANIFEST).exists()]


def read_additions(plan: TrainPlan) -> Augmentations:
    return Augmentations.read(INGEST, SYNTHETIC, PROFILES if plan.profiles else None)


def read_content(model: Path | None) -> Content:
    """The real items, then the synthetic ones."""
    return Content(
        tokens=pa.concat_tables(map(pq.read_table, TOKENS)),
        states=States(caches()) if caches() else None,
        model=model,
        word_vectors=np.load(WORD_VECTORS) if WORD_VECTORS.exists() else None,
    )


def measure_sizes(plan: TrainPlan, additions: Augmentations, content: Content) -> Sizes:
    return Sizes(
        items=len(additions.categories) - len(additions.synthetic.values),
        users=len(additions.synthetic) - 1,
        categories=int(additions.categories.max()) + 1,
        topics=int(additions.topics.values.max(initial=0)) + 1,
        regions=int(additions.regions.values.max(initial=0)) + 1,
        words=0 if plan.revision else Tokenizer.from_file(str(TOKENIZER)).get_vocab_size(),
        word_width=plan.recipe.width if content.word_vectors is None else content.word_vectors.shape[1],
    )


def read_seed(seed: int) -> dict[str, Tensor]:
    """The learnt weights, and under `items` every item's vector."""
    return read_weights(DATA / f"train/seed-{seed}.safetensors", remedy="Run `dvc repro -f -s train`.")[0]
