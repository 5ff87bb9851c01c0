"""The `evaluate` stage: from the trained models to metrics.json, and each case's scores and ranks."""

import logging
from collections.abc import Mapping
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
import torch

from once.assembly import build_reranker, load_recommender
from once.config.training import EvaluatePlan
from once.evaluation import results
from once.evaluation.metrics import ranking_metrics
from once.evaluation.scoring import Measured, measure, measure_reranked, score_shown
from once.evaluation.submission import write_submission
from once.evaluation.top_k import Ranks
from once.models.index import ItemVectors
from once.runtime import distributed
from once.runtime.device import Compute, to_device
from once.steps import trained
from once.storage.disk import write_json
from once.storage.hashing import file_digest
from once.workspace.paths import Workspace

logger = logging.getLogger(__name__)


def evaluate(workspace: Workspace) -> None:
    manifest = trained.read_manifest(workspace)
    data = trained.read_data(workspace, manifest)
    if (device := Compute.choose().device).type == "cuda":  # which else adds floats in no fixed order
        torch.use_deterministic_algorithms(True, warn_only=True)
    splits = {name: data.cases(name) for name in ("validation", "test")}
    unlabelled = data.cases("unlabelled")
    runs: dict[str, dict[int, Measured]] = {name: {} for name in splits}
    for seed in manifest.seeds:
        weights = trained.read_seed(workspace, seed)
        recommender = load_recommender(manifest.config, weights).to(device)
        items = ItemVectors(weights["items"].to(device), to_device(data.categories, device))
        for name, cases in splits.items():
            counted = manifest.counted_for_test if name == "test" else "train"
            reranker = build_reranker(manifest.config, recommender, items, data.log.through(counted), weights)
            runs[name][seed] = (
                measure_reranked(reranker, data, cases, name)
                if reranker
                else measure(recommender, items, data, cases, name)
            )
            del reranker  # before the next one's counts take as much memory
        if seed == manifest.seeds[0]:
            submitted = score_shown(recommender, items, unlabelled)
    if distributed.rank() > 0:
        return

    test = splits["test"]
    validated = [
        ranking_metrics(splits["validation"].labels, run.shown_scores) for run in runs["validation"].values()
    ]
    scores = pq.read_table(workspace.data / "baselines/scores.parquet")
    metrics = results.shown_figures(
        data, test, runs["test"], {name: scores[name].to_numpy() for name in scores.column_names}
    )
    metrics["validation"] = results.average(validated)
    metrics["protocol"] = workspace.read_plan("evaluate", EvaluatePlan).protocol
    if data.is_log:
        metrics["top_k"] = results.top_k_figures(
            data, test, runs["test"], runs["validation"], _baseline_ranks(workspace)
        )
    with workspace.output("evaluate") as folder:
        pq.write_table(results.predictions_table(data, test, runs["test"]), folder / "predictions.parquet")
        pq.write_table(results.impressions_table(data, test, runs["test"]), folder / "impressions.parquet")
        if data.is_log:
            ranks = [results.ranks_table(data, name, cases, runs[name]) for name, cases in splits.items()]
            pq.write_table(pa.concat_tables(ranks), folder / "ranks.parquet")
        if len(unlabelled):
            write_submission(folder / "prediction.zip", unlabelled, submitted)
        # The metrics stand here too, with their models' hashes: git may check out another metrics.json.
        models = [file_digest(trained.seed_file(workspace, seed)) for seed in manifest.seeds]
        record = {"models": models, "test_set": results.fingerprint(data, test), "metrics": metrics}
        write_json(folder / "manifest.json", record)
    write_json(workspace.metrics, metrics)
    _summarize(metrics)


def _baseline_ranks(workspace: Workspace) -> dict[str, Ranks]:
    table = pq.read_table(workspace.data / "baselines/ranks.parquet")
    return {name: Ranks(*(part.to_numpy() for part in table[name].flatten())) for name in table.column_names}


def _summarize(metrics: Mapping[str, Any]) -> None:
    def listed(figures: Mapping[str, float]) -> str:
        return ", ".join(f"{name} {round(value, 4)}" for name, value in figures.items())

    top_k = metrics.get("top_k")
    if top_k:
        logger.info("test, over the whole catalogue: %s", listed(top_k["test"]))
        if top_k["test"]["cases"] < metrics["test"]["impressions"]:
            logger.info("This model scores one pair at a time, so only a sample of the cases was ranked.")
        if top_k["tied_cases"] and top_k["untied"]["cases"]:
            tied = f"{top_k['tied_cases']:,} targets have the time of the event before them"
            logger.info("%s. Without those: %s", tied, listed(top_k["untied"]))
    logger.info("test%s: %s", ", among drawn negatives" if top_k else "", listed(metrics["test"]))
    figures, metric, label = (top_k, "ndcg@10", "nDCG@10") if top_k else (metrics, "auc", "AUC")
    for name, beaten in figures["beats"].items():
        if not beaten:
            logger.info(
                "The model does not beat the %s baseline: %s %.4f.",
                name,
                label,
                figures["baselines"][name][metric],
            )
