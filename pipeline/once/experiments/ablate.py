"""Run a grid: check its cells, price them, run them, and write the tables and the report."""

import logging
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

from once.config.params import read_params
from once.data.ingested import Ingested
from once.errors import OnceError
from once.experiments.costs import CostEstimate
from once.experiments.grids import Cell, make_grid
from once.experiments.metrics import metric_labels
from once.experiments.outputs import write_outputs
from once.experiments.own_scores import measure_scores
from once.experiments.runner import ExperimentRunner, Result, open_runner
from once.genre.estimate import require_cap
from once.report.evaluations import is_log, main_evaluation
from once.workspace.paths import Workspace
from once.workspace.repository import require_workspace

logger = logging.getLogger(__name__)


def ablate(
    workspace: Workspace,
    words: Sequence[str],
    *,
    within: str | None = None,
    swaps: Mapping[str, str] | None = None,
    metrics: Sequence[str] = (),
    scores: Mapping[str, Path] | None = None,
    dry_run: bool = False,
    command: str = "once ablate",
) -> Path | None:
    """Run the grid that `words` describe, and return the folder of its tables. A dry run only prices it.

    `metrics` are the tables' columns, of which the first chooses the best cell. `scores` names files of the
    user's own models' scores for the first cell's test cases. A failed cell does not stop the others: the
    error is raised at the end. `command` is quoted in the report, and in the advice on raising the cap.
    """
    require_workspace()
    grid = make_grid(words, read_params(workspace.params), within=within, swaps=swaps or {})
    results: dict[str, Result] = {}
    failed: dict[str, str] = {}

    def fail(cell: Cell, error: OnceError) -> None:
        failed[cell.label] = str(error)
        logger.warning("%s failed: %s", cell.label, error)

    with open_runner(workspace) as runner:
        own = [
            measure_scores(name, path, Ingested(runner.ingest(grid.cells[0])), metrics)
            for name, path in (scores or {}).items()
        ]
        estimate = CostEstimate(workspace)
        waiting = []
        for cell in grid.cells:
            try:
                if result := runner.finished(cell):
                    metric_labels(metrics, log=is_log(result.summary))
                    results[cell.label] = result
                else:
                    tables = runner.ingest(cell)
                    metric_labels(metrics, log=Ingested(tables).is_log)
                    estimate.add(runner.settings(cell), tables)
                    waiting.append(cell)
            except OnceError as error:
                fail(cell, error)
        counts = len(grid.cells), len(results), len(waiting), len(failed)
        logger.info("%d cells: %d done, %d to run, %d refused.", *counts)
        if waiting:
            logger.info("%s", estimate)
        if not dry_run:
            require_cap(estimate.total, batch=estimate.batch, command=command, llm=estimate.llm)
            for number, cell in enumerate(waiting, 1):
                try:
                    results[cell.label] = _run(runner, cell, f"[{number}/{len(waiting)}]")
                except OnceError as error:
                    fail(cell, error)

    folder = None
    if results and not dry_run:
        done = [results[cell.label] for cell in grid.cells if cell.label in results]
        folder = write_outputs(workspace, grid, done, failed, command, metrics=metrics, own=own)
    if failed:
        raise OnceError(
            f"{len(failed)} of {len(grid.cells)} cells failed. The same command tries those again."
        )
    return folder


def _run(runner: ExperimentRunner, cell: Cell, progress: str) -> Result:
    logger.info("%s %s", progress, cell.label)
    start = time.monotonic()
    result = runner.run(cell)
    evaluation = main_evaluation(result.summary)
    logger.info(
        "%s validation %s %.4f in %.1f s, as %s",
        progress,
        evaluation.label,
        evaluation.validation[evaluation.key],
        time.monotonic() - start,
        result.experiment,
    )
    return result
