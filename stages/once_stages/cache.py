"""The real items' tokens → the frozen layers' states."""

import pyarrow.parquet as pq

from once import hub
from once.config.plans import CachePlan
from once.disk import publish
from once.hashing import digest, file_digest
from once.home import resume_point
from once.paths import locate_model
from once.ragged import Ragged
from once_stages.files import DATA, output, plan_file, read_plan
from once_stages.run import planned_settings


def main(stage: str = "cache", source: str = "tokenize") -> None:
    plan, folder = read_plan(stage, CachePlan), output(stage)
    tokens, model = DATA / source / "tokens.parquet", planned_settings(stage).encoder.model
    if model is None or not pq.read_metadata(tokens).num_rows:
        (folder / "empty").touch()
        return

    # Imported here because they take seconds to load, and often there is nothing to cache.
    from once.device import Compute
    from once.dire.backbone import Backbone
    from once.dire.caching import write_cache

    compute = Compute.choose(exact=plan.dtype == "float32")
    backbone = Backbone(hub.fetch(locate_model(model), plan.revision), compute)
    sequences = Ragged.from_arrow(pq.read_table(tokens)["tokens"])
    key = digest(file_digest(plan_file(stage)), file_digest(tokens), compute.dtype_name)
    with resume_point(key) as work:
        write_cache(backbone, sequences, work, frozen=plan.frozen_layers, dtype=plan.dtype, key=key)
        publish(work, folder)
