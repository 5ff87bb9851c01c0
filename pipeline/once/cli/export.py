"""Write the trained model to a self-contained folder."""

from argparse import ArgumentParser
from pathlib import Path

from once.cli.ranking import add_seed_argument


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="DIR")
    add_seed_argument(parser)


def run(*, folder: Path, seed: int | None) -> None:
    from once.serving.bundle import read_workspace
    from once.serving.export import write_export
    from once.storage.disk import read_json
    from once.storage.hashing import file_digest
    from once.workspace.paths import DATA, METRICS

    bundle = read_workspace(seed)
    evaluated = DATA / "evaluate/manifest.json"
    weights = file_digest(DATA / f"train/seed-{bundle.seed}.safetensors")
    current = METRICS.exists() and evaluated.exists() and weights in read_json(evaluated)["models"]
    write_export(bundle, folder, read_json(METRICS) if current else None)
    print(f"Wrote {folder}. Load it with once.load, or pass it to --model.")
