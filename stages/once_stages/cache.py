"""The real items' tokens → the frozen layers' states."""

import pyarrow.parquet as pq

from once.arrays.ragged import Ragged
from once.config.plans import CachePlan
from once.steps.run import encoder_folder, is_first_rank
from once.storage.hashing import digest, file_digest
from once.workspace.paths import DATA, Workspace, output, plan_file, read_plan


def main(workspace: Workspace, stage: str = "cache", source: str = "tokenize") -> None:
    plan, tokens = read_plan(stage, CachePlan), DATA / source / "tokens.parquet"
    if plan.revision is None or not pq.read_metadata(tokens).num_rows:
        if is_first_rank():
            with output(stage) as folder:
                (folder / "empty").touch()
        return

    # Imported here because they take seconds to load, and often there is nothing to cache.
    from once.dire.backbone import Backbone
    from once.dire.caching import write_cache
    from once.runtime.device import Compute
    from once.steps.together import resumable_output

    compute = Compute.choose(exact=plan.exact)
    backbone = Backbone(encoder_folder(stage, plan.revision), compute)
    sequences = Ragged.from_arrow(pq.read_table(tokens)["tokens"])
    key = digest(file_digest(plan_file(stage)), file_digest(tokens), compute.dtype_name)
    with resumable_output(workspace, stage, key) as folder:
        write_cache(
            backbone,
            sequences,
            folder,
            frozen=plan.frozen_layers,
            dtype=plan.dtype,
            key=key,
            destination=DATA,
        )
