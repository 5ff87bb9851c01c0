"""ONCE_HOME/states: the hidden states that outlive `data/cache`, which DVC deletes before each run."""

import json
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from hashlib import sha256
from pathlib import Path

from filelock import FileLock, Timeout

from once.config.plans import CachePlan
from once.dire.version import STATES_VERSION
from once.errors import OnceError
from once.storage.disk import read_json
from once.storage.hashing import digest, file_digest
from once.storage.home import home
from once.workspace.paths import Workspace

TOKENIZED_BY = {"cache": "tokenize", "cache_synthetic": "tokenize_synthetic"}
# The first release keyed a cache by its plan file, which held these hashes of its code.
RELEASED_CODE = {
    "cache": "040dadfaf8568e7d1293cd37b3f723062c587d4cc4e2b5731def6babcd9f7b95",
    "cache_synthetic": "f851c11ee5c5de33bab12ea24fe849d6e975809532046747b554d4118d6b8b92",
}


def store_folder(plan: CachePlan, compute_dtype: str) -> Path:
    """Named by all that shapes the states of a token sequence."""
    pooling = [plan.pooling, plan.pooling_files] if plan.pooled else []
    name = digest(STATES_VERSION, plan.revision, plan.frozen_layers, plan.dtype, compute_dtype, *pooling)
    return home("states") / name[:32]


def tokens_file(workspace: Workspace, stage: str) -> Path:
    return workspace.folder(TOKENIZED_BY[stage]) / "tokens.parquet"


def cache_key(store: Path, tokens: Path) -> str:
    """What a cache's manifest says it was made from."""
    return digest(store.name, file_digest(tokens))


def keep_states(workspace: Workspace) -> None:
    """Link the workspace's caches into the store, if they were pulled or made by the first release.

    A cache is taken only if its key proves that the planned model made it from the workspace's tokens.
    """
    revision = workspace.read_plan("cache", CachePlan).revision
    for stage in TOKENIZED_BY:
        manifest = workspace.folder(stage) / "manifest.json"
        if revision and manifest.exists() and tokens_file(workspace, stage).exists():
            _keep(workspace, stage, revision)


@dataclass(frozen=True)
class Pruned:
    """The bytes of hidden states that pruning deleted, and left."""

    deleted: int
    kept: int


def prune_states(days: float | None = None, *, dry_run: bool = False) -> Pruned:
    """Delete the shards that no cache links to, and no run has needed for `days`, or by default of late.

    A store that a run is filling is left alone, since that run links to its shards only at its end.
    """
    from once.dire.store import KEEP_UNUSED, prune  # loads NumPy and Arrow, which `plan` seldom needs

    if days is not None and not 0 <= days <= timedelta.max.days:
        raise OnceError(f"--days is {days}, but must be a number of days from 0 up.")
    keep = KEEP_UNUSED if days is None else timedelta(days=days)
    deleted = 0
    total = 0
    for store in home("states").iterdir():
        with suppress(Timeout), FileLock(home("locks") / store.name, timeout=0):
            total += sum(shard.stat().st_size for shard in store.glob("*.npy"))
            deleted += prune(store, keep, dry_run=dry_run)
    return Pruned(deleted, total - deleted)


def _keep(workspace: Workspace, stage: str, revision: str) -> None:
    folder = workspace.folder(stage)
    tokens = tokens_file(workspace, stage)
    manifest = read_json(folder / "manifest.json")
    settings = manifest.get("plan") or {name: manifest[name] for name in ("frozen_layers", "dtype")}
    plan = CachePlan(revision=revision, **settings)
    store = store_folder(plan, manifest["compute_dtype"])
    shards = sorted(folder.glob("shard-*.npy"))
    same_disk = all(shard.stat().st_dev == store.parent.stat().st_dev for shard in shards)
    kept = [store / shard.name.rpartition("-")[2] for shard in shards]
    if all(
        own.exists() and (own.samefile(shard) or not same_disk)
        for shard, own in zip(shards, kept, strict=True)
    ):
        return
    # Only the first release's cache is worth a copy to another disk: its stage is sure to run again.
    released = STATES_VERSION == 1 and manifest["key"] == _released_key(
        stage, plan, tokens, manifest["compute_dtype"]
    )
    if released or (same_disk and manifest["key"] == cache_key(store, tokens)):
        from once.dire.store import ShardStore  # loads NumPy and Arrow, which `plan` seldom needs

        ShardStore(store).adopt(folder, tokens)


def _released_key(stage: str, plan: CachePlan, tokens: Path, compute_dtype: str) -> str:
    settings = {"revision": plan.revision, "frozen_layers": plan.frozen_layers, "dtype": plan.dtype}
    plan_file = json.dumps({"settings": settings, "code": RELEASED_CODE[stage]}, indent=2) + "\n"
    return digest(sha256(plan_file.encode()).hexdigest(), file_digest(tokens), compute_dtype)
