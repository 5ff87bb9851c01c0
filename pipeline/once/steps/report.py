"""The `report` stage: one HTML page about the run, and the same facts as JSON for a grid's report."""

import csv
import logging
from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from once.arrays.numbering import distinct
from once.arrays.ragged import Array
from once.assembly import build_reranker, load_recommender
from once.config.plans import ReportPlan
from once.config.training import TrainManifest
from once.data.examples import Cases
from once.evaluation.top_k import Ranks
from once.models.index import ItemVectors
from once.report.breakdown import Exposure, by_history, by_popularity
from once.report.catalogue import survey, top_lists
from once.report.contributions import contributions
from once.report.evaluated import EvaluatedModel
from once.report.evaluations import strongest_baseline
from once.report.examples import examples
from once.report.outcomes import Outcomes
from once.report.render import render
from once.report.verdict import verdict
from once.runtime.device import to_device
from once.steps import trained
from once.storage.disk import read_json, write_json, write_text
from once.workspace import timings
from once.workspace.paths import TASKS, Workspace

logger = logging.getLogger(__name__)

CURVES = ("validation_auc", "validation_ndcg", "loss")


def report(workspace: Workspace) -> None:
    manifest = trained.read_manifest(workspace)
    model = _evaluated_model(workspace, manifest)
    evaluated = read_json(workspace.data / "evaluate/manifest.json")
    planned = workspace.read_plan("report", ReportPlan).settings
    settings = {name: section for name, section in planned.items() if name not in ("learners", "refusals")}
    summary = {
        "settings": settings | manifest.learner.model_dump(mode="json"),
        "pointwise": model.recommender.interaction.pointwise,
        "matches": model.recommender.matches,
        "split": model.data.manifest["split"],
        "repeats": manifest.config.repeats,
        "statistics": read_json(workspace.data / "ingest/statistics.json"),
        "metrics": evaluated["metrics"],
        "test_set": evaluated["test_set"],
        "curves": {
            name: {f"seed {seed}": _curve(workspace, name, seed) for seed in manifest.seeds}
            for name in CURVES
        },
        "audits": _audits(workspace),
        **_analyse(workspace, model, evaluated["metrics"]),
    }
    with workspace.output("report") as folder:
        write_json(folder / "summary.json", summary)
        write_text(folder / "index.html", render("run.html", run=summary, seconds=timings.recall(workspace)))
    answer = verdict(summary)
    logger.info("Should you ship it? %s %s", answer.headline, answer.evidence)
    logger.info("The report is %s.", workspace.data / "report/index.html")


def _audits(workspace: Workspace) -> dict[str, Any]:
    """That of each task that ran. A stage's audit holds those of the workspace's own tasks under `added`."""
    audits: dict[str, Any] = {}
    for stage in TASKS:
        audit = read_json(workspace.folder(stage) / "audit.json")
        added = audit.pop("added", {})
        audits |= {stage: audit, **added}
    return {task: audit for task, audit in audits.items() if audit["rows"]}


def _evaluated_model(workspace: Workspace, manifest: TrainManifest) -> EvaluatedModel:
    """The first seed's, on the CPU."""
    data = trained.read_data(workspace, manifest)
    weights = trained.read_seed(workspace, manifest.seeds[0])
    recommender = load_recommender(manifest.config, weights)
    items = ItemVectors(weights["items"], to_device(data.categories, weights["items"].device))
    counted = data.log.through(manifest.counted_for_test)
    reranker = build_reranker(manifest.config, recommender, items, counted, weights)
    return EvaluatedModel(data, recommender, items, reranker)


def _analyse(workspace: Workspace, model: EvaluatedModel, metrics: Mapping[str, Any]) -> dict[str, Any]:
    """The facts about the test split that metrics.json does not hold."""
    data = model.data
    test = data.cases("test")
    lists = top_lists(model, test)
    hidden = data.catalogue("test")
    catalogue = np.arange(len(data.items)) if hidden is None else hidden
    if data.is_log:
        outcomes, ranks = _log_outcomes(workspace, test, strongest_baseline(metrics))
        exposure = lists
    else:
        outcomes, exposure = _impression_outcomes(workspace, test, strongest_baseline(metrics))
        ranks = None
    popularity = np.bincount(data.chosen_in_training.values, minlength=len(data.items))
    candidates = catalogue if data.is_log else distinct(test.shown.values)
    return {
        "ranked_among": len(catalogue) if data.is_log else float(test.shown.lengths.mean()),
        "distinct_titles": len(data.items["title"].unique()),
        "against_baseline": outcomes.figures(),
        "untied": outcomes.figures(~outcomes.cases.tied[outcomes.rows]),
        "by_popularity": by_popularity(outcomes, exposure, popularity, candidates),
        "by_history": by_history(outcomes, exposure, popularity),
        "contributions": {
            "top_k": model.ranks_catalogue,
            "unweighted": model.ignores_written_text,
            "parts": contributions(model, test, outcomes),
        },
        "catalogue": survey(model, lists, len(catalogue)),
        "examples": examples(model, outcomes.cases, ranks),
    }


def _log_outcomes(workspace: Workspace, test: Cases, baseline: str) -> tuple[Outcomes, Array]:
    """The outcomes of the cases that were ranked, and the first seed's ranks."""
    seeds = _by_seed(
        pq.read_table(workspace.data / "evaluate/ranks.parquet", filters=[("split", "=", "test")])
    )
    rows = pc.index_in(seeds[0]["case_id"], test.ids).to_numpy()
    theirs = pq.read_table(workspace.data / "baselines/ranks.parquet", columns=[baseline])[0]
    ranks = Ranks(*(part.to_numpy() for part in theirs.flatten())).take(rows)
    ours = [seed["ndcg@10"].to_numpy() for seed in seeds]
    return Outcomes.of_log(test.take(rows), ours, ranks.metrics()["ndcg@10"]), seeds[0]["rank"].to_numpy()


def _impression_outcomes(workspace: Workspace, test: Cases, baseline: str) -> tuple[Outcomes, Exposure]:
    """The outcomes, and what the first seed puts first."""
    seeds = _by_seed(
        pq.read_table(workspace.data / "evaluate/predictions.parquet", columns=["seed", "score"])
    )
    ours = [seed["score"].to_numpy() for seed in seeds]
    theirs = pq.read_table(workspace.data / "baselines/scores.parquet", columns=[baseline])[0].to_numpy()
    return Outcomes.of_impressions(test, ours, theirs), Exposure.of_first_places(test, ours[0])


def _by_seed(table: pa.Table) -> list[pa.Table]:
    return [table.filter(pc.field("seed") == seed) for seed in table["seed"].unique()]


def _curve(workspace: Workspace, name: str, seed: int) -> dict[str, float]:
    lines = (workspace.data / f"train/{name}/seed-{seed}.csv").read_text().splitlines()
    return {row["epoch"]: float(row[name]) for row in csv.DictReader(lines)}
