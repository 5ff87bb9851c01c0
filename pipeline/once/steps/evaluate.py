"""The `evaluate` stage: from the trained models to metrics.json, and each case's scores and ranks."""

import logging
from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import torch
from torch import Tensor

from once.arrays.ragged import Array
from once.assembly import build_reranker, load_recommender
from once.config.training import EvaluatePlan, TrainManifest
from once.data.examples import Cases
from once.data.ingested import Ingested
from once.evaluation import results
from once.evaluation.metrics import ranking_metrics
from once.evaluation.scoring import Measured, measure, measure_reranked, score_shown
from once.evaluation.submission import write_submission
from once.evaluation.top_k import Ranks
from once.models.index import ItemVectors
from once.models.recommender import Recommender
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
    models = _TrainedModels(workspace, manifest, data)
    splits = {name: data.cases(name) for name in ("validation", "test")}
    runs = {name: models.measure(cases, name) for name, cases in splits.items()}
    unlabelled = data.cases("unlabelled")
    submitted = models.score_shown(unlabelled)
    if distributed.rank() > 0:
        return

    test = splits["test"]
    shown = {
        name: {seed: ranking_metrics(cases.labels, run.shown_scores) for seed, run in runs[name].items()}
        for name, cases in splits.items()
    }
    scores = pq.read_table(workspace.data / "baselines/scores.parquet")
    metrics = results.shown_figures(
        data,
        test,
        runs["test"],
        shown["test"],
        {name: scores[name].to_numpy() for name in scores.column_names},
    )
    metrics["validation"] = results.average(list(shown["validation"].values()))
    metrics["protocol"] = workspace.read_plan("evaluate", EvaluatePlan).protocol
    if data.is_log:
        metrics["top_k"] = results.top_k_figures(
            data, test, runs["test"], runs["validation"], _baseline_ranks(workspace)
        )
    metrics["comparison"] = results.comparison(metrics)
    with workspace.output("evaluate") as folder:
        pq.write_table(results.predictions_table(data, test, runs["test"]), folder / "predictions.parquet")
        pq.write_table(results.impressions_table(data, test, shown["test"]), folder / "impressions.parquet")
        if data.is_log:
            ranks = [results.ranks_table(data, name, cases, runs[name]) for name, cases in splits.items()]
            pq.write_table(pa.concat_tables(ranks), folder / "ranks.parquet")
        if len(unlabelled):
            write_submission(folder / "prediction.zip", unlabelled, submitted)
        # The metrics stand here too, with their models' hashes: git may check out another metrics.json.
        hashes = [file_digest(trained.seed_file(workspace, seed)) for seed in manifest.seeds]
        record = {"models": hashes, "test_set": results.fingerprint(data, test), "metrics": metrics}
        write_json(folder / "manifest.json", record)
    write_json(workspace.metrics, metrics)
    write_json(workspace.root / "headline.json", results.headline(metrics))
    _summarize(metrics)


def validation_figure(workspace: Workspace, metric: str, *, top_k: bool) -> float:
    """The first seed's figure under `validation`, or `top_k.validation`, with the test split left unread."""
    manifest = trained.read_manifest(workspace)
    data = trained.read_data(workspace, manifest)
    models = _TrainedModels(workspace, manifest, data)
    cases = data.cases("validation")
    if top_k or manifest.config.evidence:
        measured = models.measure(cases, "validation")[manifest.seeds[0]]
        by_case = measured.ranks.metrics() if top_k else ranking_metrics(cases.labels, measured.shown_scores)
    else:
        by_case = ranking_metrics(cases.labels, models.score_shown(cases))
    return float(np.nanmean(by_case[metric]))


class _TrainedModels:
    """The model of each seed, loaded one at a time."""

    def __init__(self, workspace: Workspace, manifest: TrainManifest, data: Ingested) -> None:
        self._workspace = workspace
        self._manifest = manifest
        self._data = data
        self._device = Compute.choose().device
        if self._device.type == "cuda":  # which else adds floats in no fixed order
            torch.use_deterministic_algorithms(True, warn_only=True)

    def measure(self, cases: Cases, split: str) -> dict[int, Measured]:
        """Each seed's results. All seeds share the evidence's counts."""
        manifest = self._manifest
        data = self._data
        log = data.log.through(manifest.counted_for_test if split == "test" else "train")
        evidence = None
        runs = {}
        for seed in manifest.seeds:
            recommender, items, weights = self._load(seed)
            if reranker := build_reranker(manifest.config, recommender, items, log, weights, evidence):
                evidence = reranker.evidence
                runs[seed] = measure_reranked(reranker, data, cases, split)
            else:
                runs[seed] = measure(recommender, items, data, cases, split)
        return runs

    def score_shown(self, cases: Cases) -> Array:
        """The first seed's scores, from its network alone."""
        recommender, items, _ = self._load(self._manifest.seeds[0])
        return score_shown(recommender, items, cases)

    def _load(self, seed: int) -> tuple[Recommender, ItemVectors, dict[str, Tensor]]:
        device = self._device
        weights = trained.read_seed(self._workspace, seed)
        items = ItemVectors(weights["items"].to(device), to_device(self._data.categories, device))
        return load_recommender(self._manifest.config, weights).to(device), items, weights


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
    figures, metric = results.judging_figures(metrics)
    label = "nDCG@10" if top_k else "AUC"
    for name, beaten in figures["beats"].items():
        if not beaten:
            logger.info(
                "The model does not beat the %s baseline: %s %.4f.",
                name,
                label,
                figures["baselines"][name][metric],
            )
