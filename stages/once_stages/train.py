"""Impressions and cached states → for each seed, the learnt weights, every item's vector and the curve."""

from pathlib import Path

import numpy as np

from once.assembly import build_optimizer, start_network
from once.config.training import Trained, TrainPlan
from once.dire.states import MANIFEST
from once.runtime import distributed
from once.runtime.device import Compute
from once.steps import trained
from once.steps.run import encoder_folder
from once.steps.together import resumable_output
from once.storage.disk import write_json, write_text
from once.storage.hashing import digest, file_digest
from once.storage.weights import write_weights
from once.training.checkpoint import Point
from once.training.impressions import Impressions
from once.training.loop import fit
from once.training.sampling import Sampler
from once.workspace.paths import INGEST, Workspace, plan_file, read_plan


def main(workspace: Workspace) -> None:
    plan = read_plan("train", TrainPlan)
    content = trained.read_content(encoder_folder("train", plan.revision) if plan.tuned_layers else None)
    additions, recipe = trained.read_additions(plan), plan.recipe
    train, validation = (Impressions.read(INGEST, split, additions) for split in ("train", "validation"))
    inputs = [*trained.TABLES, *(cache / MANIFEST for cache in trained.caches())]
    manifest = Trained(
        plan=plan,
        sizes=trained.measure_sizes(plan, additions, content),
        compute_dtype=Compute.choose(exact=plan.cache.exact).dtype_name,
        tables=digest(*map(file_digest, trained.TABLES)),
    )

    key = digest(manifest.compute_dtype, *map(file_digest, [plan_file("train"), *inputs]))
    with resumable_output(workspace, "train", key) as folder:
        for seed in plan.seeds:
            network = start_network(
                plan,
                manifest.sizes,
                content,
                categories=additions.categories,
                trained=train.items(),
                seed=seed,
            )
            sampling = recipe.model_dump(include={"batch_size", "negatives", "in_batch", "prefixes"})
            curve = fit(
                network,
                build_optimizer(plan, network),
                Sampler(train, seed=seed, **sampling),
                validation=validation,
                epochs=plan.epochs,
                patience=recipe.patience,
                resume=folder / f".checkpoint-{seed}.safetensors",
            )
            table = network.encode(np.arange(len(additions.categories)))
            if distributed.rank() == 0:
                write_weights(folder / f"seed-{seed}.safetensors", network.learnt() | {"items": table})
                _write_curves(folder, seed, curve)
            del network  # before the next seed's takes its memory
        if distributed.rank() == 0:
            write_json(folder / "manifest.json", manifest.model_dump(mode="json"))


def _write_curves(folder: Path, seed: int, curve: list[Point]) -> None:
    for name in ("loss", "validation_auc"):
        values = {point["epoch"]: dict(point)[name] for point in curve}
        rows = "".join(f"{epoch},{value}\n" for epoch, value in values.items() if value is not None)
        write_text(folder / name / f"seed-{seed}.csv", f"epoch,{name}\n{rows}")
