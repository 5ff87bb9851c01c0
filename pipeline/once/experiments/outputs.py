"""Write a grid's tables and its report."""

import logging
import re
import textwrap
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import fmean

from once.experiments.comparison import compare, compare_own
from once.experiments.grids import Grid
from once.experiments.own_scores import OwnScores
from once.experiments.records import records
from once.experiments.runner import Result
from once.experiments.tables import make_tables
from once.experiments.tables.base import Table
from once.experiments.tables.results import best_cells
from once.report.evaluations import stopping_curve
from once.report.render import render
from once.runtime import text_tables
from once.storage.disk import write_text
from once.storage.hashing import digest
from once.workspace.paths import Workspace

logger = logging.getLogger(__name__)

Curves = dict[str, dict[str, float]]  # by cell, then by epoch
SHRINK = r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%"  # what is wider than the text


def write_outputs(
    workspace: Workspace,
    grid: Grid,
    results: Sequence[Result],
    failed: Mapping[str, str],
    command: str,
    *,
    metrics: Sequence[str] = (),
    own: Sequence[OwnScores] = (),
) -> Path:
    """Log the tables, write them and the report to a folder under data/ablate, and return that folder."""
    folder = workspace.folder("ablate") / _folder_name(grid, [*metrics, *(model.name for model in own)])
    rows = compare(grid, results, metrics)
    theirs = compare_own(rows, own)
    tables = make_tables(grid, rows, list(failed), theirs)
    best = best_cells(rows)
    write_text(folder / "tables.md", "\n".join(map(_markdown, tables)))
    write_text(
        folder / "tables.tex", "\n".join(["% Needs \\usepackage{booktabs, graphicx}.", *map(_latex, tables)])
    )
    write_text(folder / "results.csv", _csv(records(grid, rows, theirs)))
    page = render(
        "grid.html",
        title=grid.title,
        command=command,
        best=best,
        tables=tables,
        curves=_curves(grid, results),
        results=results,
        failed=failed,
    )
    write_text(folder / "index.html", page)

    for table in tables:
        text = text_tables.terminal(table.header, table.rows)
        logger.info("\n%s\n%s\n%s", table.title, text, textwrap.fill(table.note, 110))
    logger.info("\n%s", "\n".join([*best, f"The tables and the report are in {folder}."]))
    return folder


def _folder_name(grid: Grid, options: Sequence[str]) -> str:
    keys = grid.name or re.sub(r"\W", "_", "-".join(grid.cells[0].labels))[:60]
    return f"{keys}-{digest([cell.params for cell in grid.cells], grid.within, *options)[:6]}"


def _markdown(table: Table) -> str:
    body = text_tables.markdown(table.header, table.rows)
    return f"## {table.title}\n\n{body}\n\n{text_tables.in_markdown(table.note)}\n"


def _latex(table: Table) -> str:
    caption = text_tables.in_latex(f"{table.title}. {table.note}")
    body = text_tables.latex(table.header, table.rows, table.rules)
    lines = [r"\begin{table}", r"\centering", rf"\caption{{{caption}}}", SHRINK, body + "}", r"\end{table}"]
    return "\n".join(lines) + "\n"


def _csv(rows: Sequence[Mapping[str, str | float | None]]) -> str:
    columns = list(dict.fromkeys(name for row in rows for name in row))
    return text_tables.as_csv(columns, [[row.get(name) for name in columns] for row in rows])


def _curves(grid: Grid, results: Sequence[Result]) -> dict[str, dict[str, Curves]]:
    """Each cell's mean validation curve, by metric and then by group."""
    curves: dict[str, dict[str, Curves]] = defaultdict(lambda: defaultdict(dict))
    for result in results:
        metric, by_seed = stopping_curve(result.summary)
        seeds = list(by_seed.values())
        mean = {epoch: fmean(seed[epoch] for seed in seeds) for epoch in min(seeds, key=len)}
        curves[metric][grid.group(result.cell) or "All cells"][result.cell.label] = mean
    return curves
