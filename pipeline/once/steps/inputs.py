"""What a workspace's earlier stages have made, as training, evaluation and serving read it."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from once.assembly import Content
from once.config.fingerprint import parse_source
from once.data import ingested
from once.data.ingested import Ingested
from once.dire.states import MANIFEST, States
from once.storage.hashing import digest, file_digest
from once.workspace.paths import Workspace

TOKENS = ("tokenize/tokens.parquet", "tokenize_synthetic/tokens.parquet")
WORD_VECTORS = "tokenize/vectors.npy"
GENERATED = "tokenize_synthetic/items.parquet"
PROFILES = "profile/profiles.parquet"
# With the caches, these are all that training reads.
TABLES = (*(f"ingest/{name}" for name in ingested.FILES), *TOKENS, GENERATED, PROFILES)


def tables_digest(workspace: Workspace) -> str:
    return digest(*(file_digest(workspace.data / name) for name in TABLES))


def code_digest(path: Path) -> str:
    """A hash of a Python file that no comment changes."""
    return parse_source(path.read_bytes(), path)[0]


def caches(workspace: Workspace) -> list[Path]:
    folders = [workspace.folder(stage) for stage in ("cache", "cache_synthetic")]
    return [folder for folder in folders if (folder / MANIFEST).exists()]


def read_data(workspace: Workspace, *, history: int | None, profiles: bool) -> Ingested:
    profiles_file = workspace.data / PROFILES if profiles else None
    return Ingested(workspace.folder("ingest"), history, workspace.data / GENERATED, profiles_file)


def read_content(workspace: Workspace, model: Path | None) -> Content:
    """The real items, then the generated ones, then any terms of profiles."""
    vectors = workspace.data / WORD_VECTORS
    return Content(
        tokens=pa.concat_tables(pq.read_table(workspace.data / name) for name in TOKENS),
        states=States(folders) if (folders := caches(workspace)) else None,
        model=model,
        word_vectors=np.load(vectors) if vectors.exists() else None,
    )
