"""The `cache` and `cache_synthetic` stages: tokens → the output of the encoder's frozen part."""

import logging
from contextlib import ExitStack

import pyarrow.parquet as pq

from once.config.plans import CachePlan
from once.runtime.environment import is_first_rank
from once.steps.encoder_files import encoder_folder
from once.steps.kept_states import cache_key, prune_states, store_folder, tokens_file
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
    from once.dire.caching import fill_cache
    from once.dire.frozen_models import sequences_of
    from once.dire.stored_states import StoredStates
    from once.encoders.frozen import as_it_applies, frozen_model
    from once.runtime.device import Compute

    compute = Compute.choose(exact=plan.exact)
    source = encoder_folder(workspace, plan.revision)
    plan = as_it_applies(plan, source)
    table = pq.read_table(tokens)
    store = store_folder(plan, compute.dtype_name)
    with ExitStack() as stack:
        folder = workspace.folder(stage)
        if is_first_rank():
            stack.callback(prune_states)
            stack.enter_context(exclusive(store.name))
            folder = stack.enter_context(workspace.output(stage))
        stored = None
        if plan.pooled:
            unpooled = store_folder(plan.model_copy(update={"pooling": "tokens"}), compute.dtype_name)
            stored = StoredStates(unpooled, sequences_of(table))
        labels = {
            "key": cache_key(store, tokens),
            "frozen_layers": plan.frozen_layers,
            "plan": plan.model_dump(exclude={"revision"}),
        }
        model = frozen_model(source, plan, compute, stored=stored)
        computed = fill_cache(model, table, folder, store=store, labels=labels)
    logger.info(
        "%s: computed %s of %s items; the rest reuse stored states.",
        stage,
        f"{computed:,}",
        f"{len(table):,}",
    )
