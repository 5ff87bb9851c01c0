"""Impressions and cached states → for each seed, the learnt weights, every item's vector and the curve."""

import numpy as np
from safetensors.torch import save_file

from once import hub
from once.assembly import Content, build_network, build_optimizer
from once.config.plans import TrainPlan
from once.device import Compute
from once.dire.states import MANIFEST
from once.hashing import digest, file_digest
from once.home import resume_point
from once.paths import locate_model
from once.training.impressions import Impressions
from once.training.loop import fit
from once.training.sampling import Sampler
from once_stages.files import DATA, INGEST, output, plan_file, read_plan, write_json
from once_stages.inputs import PROFILES, SYNTHETIC, count_items, read_additions
from once_stages.run import planned_settings


def main() -> None:
    plan = read_plan("train", TrainPlan)
    model = planned_settings("train").encoder.model if plan.tuned_layers else None
    content = Content(
        tokens=[DATA / "tokenize", DATA / "tokenize_synthetic"],
        caches=[DATA / stage for stage in ("cache", "cache_synthetic") if (DATA / stage / MANIFEST).exists()],
        model=hub.fetch(locate_model(model), plan.revision) if model else None,
    )
    additions, items = read_additions(plan), count_items()
    train, validation = (Impressions.read(INGEST, split, additions) for split in ("train", "validation"))
    dtype = Compute.choose(exact=plan.exact).dtype_name
    inputs = [
        plan_file("train"),
        INGEST / "impressions.parquet",
        DATA / "tokenize/tokens.parquet",
        SYNTHETIC,
        PROFILES,
    ]
    inputs += [cache / MANIFEST for cache in content.caches]

    folder, recipe = output("train"), plan.recipe
    with resume_point(digest(dtype, *map(file_digest, inputs))) as work:
        for seed in plan.seeds:
            network = build_network(plan, content, additions, items=items, trained=train.items(), seed=seed)
            curve = fit(
                network,
                build_optimizer(plan, network),
                Sampler(train, batch_size=recipe.batch_size, negatives=recipe.negatives, seed=seed),
                train=train,
                validation=validation,
                epochs=plan.epochs,
                patience=recipe.patience,
                in_batch=recipe.in_batch,
                resume=work / f"seed-{seed}.safetensors",
            )
            table = network.encode(np.arange(items + len(additions.synthetic.values)))
            save_file(network.learnt() | {"items": table}, folder / f"seed-{seed}.safetensors")
            for name in ("loss", "validation_auc"):
                (folder / name).mkdir(exist_ok=True)
                rows = "".join(f"{point['epoch']},{point[name]}\n" for point in curve)
                (folder / name / f"seed-{seed}.csv").write_text(f"epoch,{name}\n{rows}", newline="\n")
        write_json(folder / "manifest.json", {"compute_dtype": dtype})
