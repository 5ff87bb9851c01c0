"""The `cache` and `cache_synthetic` stages: tokens → the hidden states below the tuned layers."""

import logging
from contextlib import ExitStack

import pyarrow.parquet as pq

from once.arrays.ragged import Ragged
from once.config.plans import CachePlan
from once.dire.store import prune
from once.runtime.environment import is_first_rank
from once.steps.encoder_files import encoder_folder
from once.steps.kept_states import cache_key, store_folder, tokens_file
from once.storage.home import exclusive
from once.workspace.paths import Workspace

logger = logging.getLogger(__name__)


def cache_states(workspace: Workspace, stage: str = "cache") -> None:
    """Write the stage's cache. States that ONCE_HOME holds already are linked, and the rest are computed."""
    plan = workspace.read_plan(stage, CachePlan)
    tokens = tokens_file(workspace, stage)
    if plan.revision is None or not pq.read_metadata(tokens).num_rows:
        if is_first_rank():
            with workspace.output(stage) as folder:
                (folder / "empty").touch()
        return

    # Imported here because they take seconds to load, and often there is nothing to cache.
    from once.dire.backbone import Backbone
    from once.dire.caching import write_cache
    from once.runtime.device import Compute

    compute = Compute.choose(exact=plan.exact)
    backbone = Backbone(encoder_folder(workspace, plan.revision), compute)
    sequences = Ragged.from_arrow(pq.read_table(tokens)["tokens"])
    store = store_folder(plan, compute.dtype_name)
    with ExitStack() as stack:
        folder = workspace.folder(stage)
        if is_first_rank():
            stack.enter_context(exclusive(store.name))
            stack.callback(prune, store.parent)
            folder = stack.enter_context(workspace.output(stage))
        computed = write_cache(
            backbone,
            sequences,
            folder,
            frozen=plan.frozen_layers,
            dtype=plan.dtype,
            key=cache_key(store, tokens),
            store=store,
        )
    logger.info(
        "%s: computed %s of %s items; the rest reuse stored states.",
        stage,
        f"{computed:,}",
        f"{len(sequences):,}",
    )
