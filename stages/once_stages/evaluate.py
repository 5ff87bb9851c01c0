"""Trained models → metrics.json and the test split's predictions."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import torch

from once.arrays.ragged import Array
from once.assembly import load_recommender
from once.config.training import EvaluatePlan, Trained
from once.evaluation.metrics import ranking_metrics
from once.evaluation.results import (
    Measured,
    average,
    by_impression,
    fingerprint,
    for_some_clicks,
    predictions,
)
from once.evaluation.scoring import score
from once.evaluation.submission import write_submission
from once.runtime import distributed
from once.runtime.device import Compute
from once.steps import trained
from once.storage.disk import read_json, write_json
from once.storage.hashing import file_digest
from once.training.impressions import Impressions
from once.workspace.paths import DATA, INGEST, METRICS, Workspace, output, read_plan


def main(workspace: Workspace) -> None:
    manifest = Trained.model_validate(read_json(DATA / "train/manifest.json"))
    additions, seeds = trained.read_additions(manifest.plan), manifest.plan.seeds
    if (device := Compute.choose().device).type == "cuda":  # which else adds floats in no fixed order
        torch.use_deterministic_algorithms(True, warn_only=True)
    splits = {
        name: Impressions.read(INGEST, name, additions) for name in ("validation", "test", "unlabelled")
    }
    scores: dict[str, dict[int, Array]] = {name: {} for name in splits}
    for seed in seeds:
        weights = trained.read_seed(seed)
        recommender = load_recommender(manifest.plan, manifest.sizes, weights).to(device)
        table = weights["items"].to(device)
        for name, split in splits.items():
            if name != "unlabelled" or seed == seeds[0]:
                scores[name][seed] = score(recommender, table, np.arange(len(table)), split)
    if distributed.rank() > 0:
        return

    test, validation = splits["test"], splits["validation"]
    measured = {seed: ranking_metrics(test.labels, values) for seed, values in scores["test"].items()}
    metrics: dict[str, Any] = _test_figures(test, scores["test"], measured) | {
        "validation": average([ranking_metrics(validation.labels, s) for s in scores["validation"].values()]),
        "protocol": read_plan("evaluate", EvaluatePlan).protocol,
    }
    item_ids, user_ids = (
        pq.read_table(INGEST / f"{name}s.parquet", columns=[f"{name}_id"])[0] for name in ("item", "user")
    )
    with output("evaluate") as folder:
        pq.write_table(
            pa.concat_tables(predictions(test, item_ids, scores["test"])), folder / "predictions.parquet"
        )
        pq.write_table(by_impression(test, user_ids, measured), folder / "impressions.parquet")
        models = [file_digest(DATA / f"train/seed-{seed}.safetensors") for seed in seeds]
        write_json(
            folder / "manifest.json", {"models": models, "test_set": fingerprint(test, item_ids, user_ids)}
        )
        if len(splits["unlabelled"]):
            write_submission(folder / "prediction.zip", splits["unlabelled"], scores["unlabelled"][seeds[0]])
    write_json(METRICS, metrics)

    print("test:", ", ".join(f"{name} {round(value, 4)}" for name, value in metrics["test"].items()))
    for name, beaten in metrics["beats"].items():
        if not beaten:
            print(
                f"The model does not beat the {name} baseline: AUC {metrics['baselines'][name]['auc']:.4f}."
            )


def _test_figures(
    test: Impressions, scores: Mapping[int, Array], measured: Mapping[int, Measured]
) -> dict[str, Any]:
    runs, table = list(measured.values()), pq.read_table(DATA / "baselines/scores.parquet")
    seen = np.isin(test.candidates.values, Impressions.read(INGEST, "train", test.additions).read_by().values)
    figures: dict[str, Any] = {
        "test": average(runs),
        "auc_by_seed": {seed: average([run])["auc"] for seed, run in measured.items()},
        "new_users": average(runs, test.new),
        "warm_users": average(runs, ~test.new),
        "seen_items": for_some_clicks(test.labels, list(scores.values()), seen),
        "unseen_items": for_some_clicks(test.labels, list(scores.values()), ~seen),
        "baselines": {
            name: average([ranking_metrics(test.labels, table[name].to_numpy())])
            for name in table.column_names
        },
    }
    beats = {name: figures["test"]["auc"] > other["auc"] for name, other in figures["baselines"].items()}
    return figures | {"beats": beats}
