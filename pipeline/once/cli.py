"""The `once` command."""

import argparse
from importlib.metadata import version
from pathlib import Path

from once import workspace
from once.errors import reported


def main() -> None:
    parser = argparse.ArgumentParser(prog="once", description="Content-based recommendation boosted by LLMs.")
    parser.add_argument("--version", action="version", version=version("once"))
    commands = parser.add_subparsers(dest="command", required=True)
    init = commands.add_parser("init", help="lay out and commit a workspace, ready for `dvc repro`")
    init.add_argument("folder", type=Path, metavar="DIR")
    commands.add_parser(
        "estimate", help="requests, tokens, dollars, disk and time for params.yaml; spends nothing"
    )
    arguments = parser.parse_args()
    with reported():
        if arguments.command == "init":
            workspace.create(arguments.folder)
            print(f"Ready. Edit {arguments.folder / 'params.yaml'} if you like, and run `dvc repro` there.")
        else:
            workspace.run_module("dvc", "repro", "--quiet", "ingest", quiet=True)
            workspace.run_module("once_stages", "estimate")
