"""Run a grid of experiments and tabulate it."""

import shlex
import sys
from argparse import ArgumentParser
from pathlib import Path

from once.errors import OnceError


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "grid",
        nargs="*",
        metavar="GRID",
        help="table2 to table7, figure5, figure7, figure9, ingredients or text, and any KEY=A,B",
    )
    parser.add_argument("--within", metavar="KEY", help="give each value of this key a baseline of its own")
    parser.add_argument(
        "--metric",
        default="",
        metavar="A,B",
        help="the tables' metrics, such as recall@20,mrr@10; the first chooses the best cell",
    )
    parser.add_argument(
        "--scores",
        action="append",
        default=[],
        metavar="[NAME=]FILE",
        help="set your own model beside the cells, from its scores for the cases of `once cases`",
    )
    parser.add_argument("--small", action="store_true", help="swap the paper's encoders for small ones")
    parser.add_argument("--swap", action="append", default=[], metavar="OLD=NEW", help="swap one encoder")
    parser.add_argument("--dry-run", action="store_true", help="check the cells and say what they cost")


def run(
    *,
    grid: list[str],
    within: str | None,
    metric: str,
    scores: list[str],
    small: bool,
    swap: list[str],
    dry_run: bool,
) -> None:
    from once.experiments.ablate import ablate
    from once.experiments.grids import SMALL
    from once.workspace.paths import Workspace

    if not grid and not scores:
        raise OnceError("Give a grid, such as model=naml,nrms, or --scores FILE.")
    files = dict(map(_named_file, scores))
    if len(files) < len(scores):
        raise OnceError("Two --scores have one name. Give each as NAME=FILE.")
    metrics = list(dict.fromkeys(metric.lower().replace(",", " ").split()))
    swaps = dict(SMALL) if small else {}
    for pair in swap:
        old, _, new = pair.partition("=")
        if not new:
            raise OnceError(f"--swap {pair} is not of the form OLD=NEW.")
        swaps[old] = new
    command = shlex.join(["once", *sys.argv[1:]])
    ablate(
        Workspace(Path()),
        grid,
        within=within,
        swaps=swaps,
        metrics=metrics,
        scores=files,
        dry_run=dry_run,
        command=command,
    )


def _named_file(text: str) -> tuple[str, Path]:
    name, _, path = text.partition("=")
    if path and not Path(text).exists():
        return name, Path(path)
    return Path(text.removesuffix(".gz")).stem, Path(text)
