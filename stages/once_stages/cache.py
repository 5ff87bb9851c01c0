"""The real items' tokens → the frozen layers' states."""

import pyarrow.parquet as pq

from once import hub
from once.config.plans import CachePlan
from once.hashing import digest, file_digest
from once.layout import DATA, output, plan_file, read_plan
from once.paths import locate_model
from once.ragged import Ragged
from once_stages.run import is_first_rank, planned_settings


def main(stage: str = "cache", source: str = "tokenize") -> None:
    plan, tokens = read_plan(stage, CachePlan), DATA / source / "tokens.parquet"
    model = planned_settings(stage).encoder.model
    if model is None or not pq.read_metadata(tokens).num_rows:
        if is_first_rank():
            with output(stage) as folder:
                (folder / "empty").touch()
        return

    # Imported here because they take seconds to load, and often there is nothing to cache.
    from once.device import Compute
    from once.dire.backbone import Backbone
    from once.dire.caching import write_cache
    from once_stages.together import resumable_output

    compute = Compute.choose(exact=plan.dtype == "float32")
    backbone = Backbone(hub.fetch(locate_model(model), plan.revision), compute)
    sequences = Ragged.from_arrow(pq.read_table(tokens)["tokens"])
    key = digest(file_digest(plan_file(stage)), file_digest(tokens), compute.dtype_name)
    with resumable_output(stage, key) as folder:
        write_cache(backbone, sequences, folder, frozen=plan.frozen_layers, dtype=plan.dtype, key=key)
