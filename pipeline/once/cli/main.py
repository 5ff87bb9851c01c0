"""The `once` command. Each subcommand's module is imported only when it runs."""

import argparse
import io
import sys
from importlib import import_module
from importlib.metadata import version
from pathlib import Path

from once.errors import reported


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # whose encoding may lack a title's letters
        sys.stdout.reconfigure(errors="backslashreplace")
    arguments = _parser().parse_args()
    module, function = arguments.run.rsplit(".", 1)
    with reported():
        getattr(import_module(f"once.{module}"), function)(arguments)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="once", description="Content-based recommendation boosted by LLMs.")
    parser.add_argument("--version", action="version", version=version("once"))
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(run: str, summary: str) -> argparse.ArgumentParser:
        added = commands.add_parser(run.rsplit(".", 1)[1], help=summary, description=summary)
        added.set_defaults(run=run)
        return added

    init = command("workspace.repository.init", "lay out and commit a workspace, ready for `dvc repro`")
    init.add_argument("folder", type=Path, metavar="DIR")
    command(
        "experiments.costs.estimate",
        "requests, tokens, dollars, disk and time for params.yaml; spends nothing",
    )

    ablate = command("experiments.ablate.ablate", "run a grid of experiments and tabulate it")
    ablate.add_argument(
        "grid",
        nargs="+",
        metavar="GRID",
        help="table2 to table7, figure5, figure7, figure9 or ingredients, and any KEY=A,B",
    )
    ablate.add_argument("--within", metavar="KEY", help="give each value of this key a baseline of its own")
    ablate.add_argument("--small", action="store_true", help="swap the paper's encoders for small ones")
    ablate.add_argument("--swap", action="append", default=[], metavar="OLD=NEW", help="swap one encoder")
    ablate.add_argument("--dry-run", action="store_true", help="check the cells and say what they cost")

    recommend = command("serving.commands.recommend", "rank items for a user, a list of titles or all users")
    who = recommend.add_mutually_exclusive_group(required=True)
    who.add_argument("--user", metavar="ID")
    who.add_argument("--history", action="append", metavar="TITLE", help="once for each title, oldest first")
    who.add_argument("--all", type=Path, metavar="FILE", help="write every user's top k to this Parquet file")
    recommend.add_argument("--candidates", type=Path, metavar="FILE", help="rank these, not the catalogue")
    similar = command("serving.commands.similar", "compare titles, or find the items nearest to one")
    similar.add_argument("titles", nargs="+", metavar="TITLE")
    export = command("serving.commands.export", "write the trained model to a self-contained folder")
    export.add_argument("folder", type=Path, metavar="DIR")
    for ranking in (recommend, similar):
        ranking.add_argument("-k", type=int, default=10, help="how many items (10)")
        ranking.add_argument("--json", action="store_true", help="print JSON, not a table")
        ranking.add_argument("--model", metavar="DIR", help="use an exported model, not the workspace's")
    for using in (recommend, similar, export):
        using.add_argument("--seed", type=int, help="which of the workspace's models (the first)")
    return parser
