"""Write the trained model to a self-contained folder."""

from argparse import ArgumentParser
from pathlib import Path

from once.cli.ranking import add_workspace_arguments


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="DIR")
    add_workspace_arguments(parser)


def run(*, folder: Path, seed: int | None, evaluated: bool) -> None:
    from once.serving.export import write_export
    from once.steps.trained import read_bundle
    from once.workspace.paths import Workspace

    write_export(read_bundle(Workspace(Path()), seed, evaluated=evaluated), folder)
    print(f"Wrote {folder}. Load it with once.load, or pass it to --model.")
