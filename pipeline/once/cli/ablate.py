"""Run a grid of experiments and tabulate it."""

import shlex
import sys
from argparse import ArgumentParser
from pathlib import Path

from once.errors import OnceError


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "grid",
        nargs="+",
        metavar="GRID",
        help="table2 to table7, figure5, figure7, figure9 or ingredients, and any KEY=A,B",
    )
    parser.add_argument("--within", metavar="KEY", help="give each value of this key a baseline of its own")
    parser.add_argument("--small", action="store_true", help="swap the paper's encoders for small ones")
    parser.add_argument("--swap", action="append", default=[], metavar="OLD=NEW", help="swap one encoder")
    parser.add_argument("--dry-run", action="store_true", help="check the cells and say what they cost")


def run(*, grid: list[str], within: str | None, small: bool, swap: list[str], dry_run: bool) -> None:
    from once.experiments.ablate import ablate
    from once.experiments.grids import SMALL
    from once.workspace.paths import Workspace

    swaps = dict(SMALL) if small else {}
    for pair in swap:
        old, _, new = pair.partition("=")
        if not new:
            raise OnceError(f"--swap {pair} is not of the form OLD=NEW.")
        swaps[old] = new
    command = shlex.join(["once", *sys.argv[1:]])
    ablate(Workspace(Path()), grid, within=within, swaps=swaps, dry_run=dry_run, command=command)
