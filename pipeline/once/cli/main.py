"""Parse the command line, and run the subcommand that it names."""

from argparse import ArgumentParser
from collections.abc import Sequence
from importlib.metadata import version

from once.cli import (
    ablate,
    cases,
    estimate,
    export,
    init,
    prune,
    recommend,
    serve,
    similar,
    tune,
    update,
    upgrade,
)
from once.runtime.console import console
from once.runtime.environment import collect_garbage_seldom

COMMANDS = {
    "init": init,
    "upgrade": upgrade,
    "estimate": estimate,
    "ablate": ablate,
    "cases": cases,
    "tune": tune,
    "recommend": recommend,
    "similar": similar,
    "export": export,
    "update": update,
    "prune": prune,
    "serve": serve,
}


def main(command_line: Sequence[str] | None = None) -> None:
    parser = ArgumentParser(prog="once", description="Content-based recommendation boosted by LLMs.")
    parser.add_argument("--version", action="version", version=version("once"))
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, module in COMMANDS.items():
        module.add_arguments(commands.add_parser(name, help=module.__doc__, description=module.__doc__))
    arguments = vars(parser.parse_args(command_line))
    collect_garbage_seldom()
    with console():
        COMMANDS[arguments.pop("command")].run(**arguments)
