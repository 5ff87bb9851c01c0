"""The `report` stage: one HTML page about the run, and the same facts as JSON for a grid's report."""

import csv
import logging

import pyarrow.parquet as pq

from once.assembly import build_recommender
from once.config.plans import ReportPlan
from once.report.catalogue import survey
from once.report.render import render
from once.steps.trained import read_bundle, read_manifest
from once.storage.disk import read_json, write_json, write_text
from once.workspace import timings
from once.workspace.paths import TASKS, Workspace

logger = logging.getLogger(__name__)

CURVES = ("validation_auc", "validation_ndcg", "loss")


def report(workspace: Workspace) -> None:
    manifest = read_manifest(workspace)
    recommender = build_recommender(manifest.config)
    evaluated = read_json(workspace.data / "evaluate/manifest.json")
    users = pq.read_table(workspace.data / "evaluate/impressions.parquet", columns=["user_id"])[0]
    audits = {task: read_json(workspace.folder(task) / "audit.json") for task in TASKS}
    planned = workspace.read_plan("report", ReportPlan).settings
    settings = {name: section for name, section in planned.items() if name not in ("learners", "refusals")}
    summary = {
        "settings": settings | manifest.learner.model_dump(mode="json"),
        "pointwise": recommender.interaction.pointwise,
        "matches": recommender.matches,
        "statistics": read_json(workspace.data / "ingest/statistics.json"),
        "metrics": evaluated["metrics"],
        "test_set": evaluated["test_set"],
        "curves": {
            name: {f"seed {seed}": _curve(workspace, name, seed) for seed in manifest.seeds}
            for name in CURVES
        },
        "audits": {task: audit for task, audit in audits.items() if audit["rows"]},
        "catalogue": survey(
            read_bundle(workspace), users.unique().to_pylist(), costly=not recommender.matches
        ),
    }
    with workspace.output("report") as folder:
        write_json(folder / "summary.json", summary)
        write_text(folder / "index.html", render("run.html", run=summary, seconds=timings.recall(workspace)))
    logger.info("The report is %s.", workspace.data / "report/index.html")


def _curve(workspace: Workspace, name: str, seed: int) -> dict[str, float]:
    lines = (workspace.data / f"train/{name}/seed-{seed}.csv").read_text().splitlines()
    return {row["epoch"]: float(row[name]) for row in csv.DictReader(lines)}
