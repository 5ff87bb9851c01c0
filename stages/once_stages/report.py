"""Everything about the run → one HTML page, and the same facts as JSON for a grid's report."""

import csv

import pyarrow.parquet as pq

from once.config.plans import ReportPlan
from once.report.catalogue import survey
from once.report.render import render
from once.serving.bundle import read_workspace
from once.storage.disk import read_json, write_json, write_text
from once.workspace import timings
from once.workspace.paths import DATA, INGEST, METRICS, TASKS, Workspace, output, read_plan


def main(workspace: Workspace) -> None:
    bundle = read_workspace()
    users = pq.read_table(DATA / "evaluate/impressions.parquet", columns=["user_id"])[0].unique().to_pylist()
    audits = {task: read_json(DATA / task / "audit.json") for task in TASKS}
    summary = {
        "settings": read_plan("report", ReportPlan).settings,
        "statistics": read_json(INGEST / "statistics.json"),
        "metrics": read_json(METRICS),
        "test_set": read_json(DATA / "evaluate/manifest.json")["test_set"],
        "curves": {
            name: {f"seed {seed}": _curve(name, seed) for seed in bundle.manifest.plan.seeds}
            for name in ("validation_auc", "loss")
        },
        "audits": {task: audit for task, audit in audits.items() if audit["rows"]},
        "catalogue": survey(bundle, users),
    }
    with output("report") as folder:
        write_json(folder / "summary.json", summary)
        write_text(folder / "index.html", render("run.html", run=summary, seconds=timings.recall()))
    print(f"The report is {DATA / 'report/index.html'}.")


def _curve(name: str, seed: int) -> dict[str, float]:
    lines = (DATA / f"train/{name}/seed-{seed}.csv").read_text().splitlines()
    return {row["epoch"]: float(row[name]) for row in csv.DictReader(lines)}
