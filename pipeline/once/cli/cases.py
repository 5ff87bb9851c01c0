"""Write the splits that params.yaml gives, for a model of your own to learn from and to score."""

from argparse import ArgumentParser
from pathlib import Path


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, help="where to write the items and the three splits")


def run(*, folder: Path) -> None:
    from once.data.ingested import Ingested
    from once.experiments.case_files import write_cases
    from once.experiments.current_tables import ingested
    from once.steps.plan import read_settings
    from once.workspace.paths import Workspace
    from once.workspace.repository import require_workspace

    require_workspace()
    workspace = Workspace(Path())
    with ingested(workspace, read_settings(workspace)) as tables:
        data = Ingested(tables)
        write_cases(data, folder)
        wanted = "its best 20 items or more" if data.is_log else "each of its candidates"
    print(f"Wrote items, train, validation and test, as Parquet, to {folder}.")
    print(f"For each test case, write a row of case_id, item_id and score for {wanted}.")
    print("Then run: once ablate --scores FILE")
