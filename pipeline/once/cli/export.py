"""Write the trained model to a self-contained folder."""

from argparse import ArgumentParser
from pathlib import Path

from once.cli.ranking import add_workspace_arguments


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="DIR")
    add_writing_arguments(parser)
    add_workspace_arguments(parser)


def add_writing_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--no-users",
        dest="users",
        action="store_false",
        help="leave out the users' ids, events and profiles; histories then come with each request",
    )
    parser.add_argument("--replace", action="store_true", help="replace an export that is in the folder")


def run(*, folder: Path, users: bool, replace: bool, seed: int | None, evaluated: bool) -> None:
    from once.serving.anonymous import anonymous
    from once.serving.export import write_export
    from once.steps.trained import read_bundle
    from once.workspace.paths import Workspace

    bundle = read_bundle(Workspace(Path()), seed, evaluated=evaluated)
    write_export(bundle if users else anonymous(bundle), folder, replace=replace)
    print(f"Wrote {folder}. Load it with once.load, or pass it to --model.")
