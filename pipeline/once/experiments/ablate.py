"""`once ablate`: check the cells, price them, run them, and write the tables and the report."""

import re
import shlex
import sys
import textwrap
import time
from argparse import Namespace
from collections import defaultdict
from collections.abc import Mapping, Sequence
from statistics import fmean

from once.config.params import read_params, resolve
from once.errors import OnceError
from once.experiments import comparison
from once.experiments.costs import CostEstimate
from once.experiments.grids import SMALL, Cell, Grid, make_grid
from once.experiments.runner import ExperimentRunner, Result, open_runner
from once.genre.estimate import require_cap
from once.report.render import render
from once.runtime import text_tables
from once.steps.planning import make_plans
from once.storage.disk import write_text
from once.storage.hashing import digest
from once.workspace.paths import DATA
from once.workspace.repository import require_workspace


def ablate(arguments: Namespace) -> None:
    require_workspace()
    if bad := [swap for swap in arguments.swap if "=" not in swap]:
        raise OnceError(f"--swap {bad[0]} is not of the form OLD=NEW.")
    swaps = (SMALL if arguments.small else {}) | dict(swap.split("=", 1) for swap in arguments.swap)
    grid = make_grid(arguments.grid, read_params(), within=arguments.within, swaps=swaps)
    command = shlex.join(["once", *sys.argv[1:]])
    results: dict[str, Result] = {}
    failed: dict[str, str] = {}

    def fail(cell: Cell, error: OnceError) -> None:
        failed[cell.label] = str(error)
        print(f"{cell.label} failed: {error}", flush=True)

    with open_runner() as lab:
        bill, waiting = CostEstimate(), []
        for cell in grid.cells:
            try:
                if result := lab.finished(cell):
                    results[cell.label] = result
                else:
                    settings = resolve(cell.params)
                    bill.add(settings, lab.ingest(cell, make_plans(settings)["ingest"].model_dump_json()))
                    waiting.append(cell)
            except OnceError as error:
                fail(cell, error)
        print(f"{len(grid.cells)} cells: {len(results)} done, {len(waiting)} to run, {len(failed)} refused.")
        if waiting:
            print(bill, flush=True)
        if not arguments.dry_run:
            require_cap(bill.total, batch=bill.batch, command=command)
            for number, cell in enumerate(waiting, 1):
                try:
                    results[cell.label] = _run(lab, cell, f"[{number}/{len(waiting)}]")
                except OnceError as error:
                    fail(cell, error)

    if results and not arguments.dry_run:
        done = [results[cell.label] for cell in grid.cells if cell.label in results]
        _write(grid, done, failed, command)
    if failed:
        raise OnceError(
            f"{len(failed)} of {len(grid.cells)} cells failed. The same command tries those again."
        )


def _run(lab: ExperimentRunner, cell: Cell, count: str) -> Result:
    print(count, cell.label, flush=True)
    start, result = time.monotonic(), lab.run(cell)
    auc = result.summary["metrics"]["test"]["auc"]
    print(f"{count} AUC {auc:.4f} in {time.monotonic() - start:.1f} s, as {result.experiment}", flush=True)
    return result


def _folder_name(grid: Grid) -> str:
    keys = grid.name or re.sub(r"\W", "_", "-".join(grid.cells[0].labels))[:60]
    return f"{keys}-{digest([cell.params for cell in grid.cells], grid.within)[:6]}"


def _write(grid: Grid, results: Sequence[Result], failed: Mapping[str, str], command: str) -> None:
    lines, folder = comparison.compare(grid, results), DATA / "ablate" / _folder_name(grid)
    parts, records = comparison.tables(grid, lines, list(failed)), comparison.records(lines)
    markdown = (
        f"## {part.title}\n\n{text_tables.markdown(part.header, part.rows)}\n\n"
        f"{text_tables.in_markdown(part.note)}\n"
        for part in parts
    )
    latex = (
        f"% {part.title}. {' '.join(part.note.split())}\n{text_tables.latex(part.header, part.rows)}\n"
        for part in parts
    )
    write_text(folder / "tables.md", "\n".join(markdown))
    write_text(folder / "tables.tex", "\n".join(latex))
    write_text(
        folder / "results.csv", text_tables.as_csv(list(records[0]), [list(row.values()) for row in records])
    )

    curves: dict[str, dict[str, dict[str, float]]] = defaultdict(dict)
    for result in results:
        seeds = list(result.summary["curves"]["validation_auc"].values())
        mean = {epoch: fmean(seed[epoch] for seed in seeds) for epoch in min(seeds, key=len)}
        curves[grid.group(result.cell) or "All cells"][result.cell.label] = mean
    page = render(
        "grid.html",
        title=grid.title,
        command=command,
        tables=parts,
        curves=curves,
        results=results,
        failed=failed,
    )
    write_text(folder / "index.html", page)

    for part in parts:
        print(
            f"\n{part.title}\n{text_tables.terminal(part.header, part.rows)}\n{textwrap.fill(part.note, 110)}"
        )
    print(f"\nThe tables and the report are in {folder}.")
