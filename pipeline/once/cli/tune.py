"""Search for better params on validation data."""

import math
from argparse import ArgumentParser
from pathlib import Path

from once.errors import OnceError
from once.runtime.environment import tune_process


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "space",
        nargs="*",
        metavar="KEY=VALUES",
        help="such as model=sasrec,nrms or recipe.lr=1e-4..1e-2 (default: the recipe's main keys)",
    )
    parser.add_argument("--minutes", type=float, default=20, help="the time for all trials (default: 20)")
    parser.add_argument("--trials", type=int, default=math.inf, help="the most trials (default: no limit)")


def run(*, space: list[str], minutes: float, trials: float) -> None:
    if not (minutes > 0 and trials > 0):
        raise OnceError("--minutes and --trials must be above 0.")
    tune_process()
    import optuna

    from once.experiments.tune import tune
    from once.workspace.paths import Workspace

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    tune(Workspace(Path()), space, minutes=minutes, most_trials=trials)
