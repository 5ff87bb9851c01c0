"""`once tune`: search on validation data, and then run the winner alone, as an experiment, for its test."""

import logging
from collections.abc import Mapping, Sequence
from contextlib import nullcontext, suppress
from typing import Any

import yaml
from optuna.trial import TrialState

from once.config.params import read_params, resolve
from once.config.settings import Settings
from once.errors import OnceError
from once.evaluation.results import headline
from once.experiments.grids import Cell, updated
from once.experiments.runner import open_runner
from once.experiments.scratch import scratch_workspace
from once.experiments.search import Search
from once.experiments.spaces import default_space, own_space
from once.experiments.trials import Trials
from once.genre.journal.database import open_journal
from once.genre.journal.exports import read_replies
from once.genre.journal.shared import import_missing
from once.genre.ledger import Ledger, run_ledger
from once.runtime import text_tables
from once.runtime.environment import GRID_LEDGER
from once.steps.kept_states import keep_states
from once.steps.plan import checked_settings
from once.storage.disk import write_text
from once.storage.hashing import digest
from once.storage.home import exclusive
from once.workspace.paths import Workspace
from once.workspace.repository import require_workspace

logger = logging.getLogger(__name__)

SHOWN_TRIALS = 10


def tune(workspace: Workspace, words: Sequence[str], *, minutes: float, most_trials: float) -> None:
    """Search the space that `words` describe, or the default one, and log the params to keep.

    The limits count all runs of the same search: the same params, data, code and space.
    """
    require_workspace()
    runs = [checked_settings(workspace)]
    params = read_params(workspace.params)
    space = own_space(words) if words else None
    if space:  # a mistake in it shows here, before any trial
        runs += [resolve(updated(params, changes), workspace.root) for changes in space.extremes()]
    _take_in_costly_outputs(workspace, runs)

    with scratch_workspace(workspace.root) as scratch:
        trials = Trials(scratch, params, runs)
        space = space or default_space(runs[0], trials.kind)
        key = digest(trials.key, repr(space))
        folder = workspace.folder("tune") / key[:10]
        with exclusive(key):
            search = Search(folder / "study.log", space, trials.figure.curve, trials.measure)
            search.run(seconds=60 * minutes, trials=most_trials)
        write_text(folder / "trials.csv", _csv(search))
        logger.info(
            "\n%s\nAll trials are in %s.", _leaders(search, trials.figure.label), folder / "trials.csv"
        )
        winner = updated(params, search.changes(search.best))
        try:
            _test(workspace, winner, run_ledger(scratch.workspace))
        finally:
            logger.info("%s", _advice(params, winner))


def _take_in_costly_outputs(workspace: Workspace, runs: Sequence[Settings]) -> None:
    """Trials find the states and the replies that the workspace has pulled, or could pull, in ONCE_HOME."""
    if workspace.plan_file("cache").exists():
        keep_states(workspace)
    if backends := {run.llm.backend for run in runs if run.augment.tasks}:
        # A remote that cannot be read stops only a search that would pay.
        with open_journal() as journal, nullcontext() if "openai" in backends else suppress(OnceError):
            journal.add(read_replies(workspace.folder("replies")).values())
            import_missing(journal, workspace)


def _test(workspace: Workspace, params: dict[str, Any], ledger: Ledger) -> None:
    """Run the winner as an experiment, under the search's cap, unless it has run."""
    cell = Cell({"tune": "tuned"}, params, "")
    with open_runner(workspace, {GRID_LEDGER.name: str(ledger.path)}) as runner:
        if (result := runner.finished(cell)) is None:
            logger.info("The winner now runs through every stage, for its test.")
            result = runner.run(cell)
    figures = headline(result.summary["metrics"])
    shown = ", ".join(f"{name} {value:.4f}" for name, value in figures.get("top_k", figures)["test"].items())
    logger.info("\nThe winner is the experiment %s. Its test: %s.", result.experiment, shown)


def _leaders(search: Search, label: str) -> str:
    """The best trials, and the first."""
    trials = search.trials
    ranked = sorted(search.finished, key=lambda trial: -trial.values[0])
    first = trials[0]
    shown = ranked[:SHOWN_TRIALS] + ([] if first in ranked[:SHOWN_TRIALS] else [first])
    keys = list(search.space.distributions)
    rows = [
        [
            str(trials.index(trial) + 1),
            f"{trial.values[0]:.4f}",
            *(str(search.space.changes(trial.params).get(key, "present")) for key in keys),
        ]
        for trial in shown
    ]
    header = ["Trial", label, *(key.removeprefix("recipe.") for key in keys)]
    counts = f"{len(trials)} trials in {search.seconds / 60:.1f} minutes, of which {len(ranked)} finished"
    return f"{counts}. On validation data:\n{text_tables.terminal(header, rows)}"


def _csv(search: Search) -> str:
    keys = list(search.space.distributions)
    rows = [
        [
            number,
            trial.value if trial.state == TrialState.COMPLETE else None,
            trial.state.name.lower(),
            round(trial.user_attrs["seconds"], 1),
            *(str(search.space.changes(trial.params).get(key, "")) for key in keys),
        ]
        for number, trial in enumerate(search.trials, 1)
    ]
    return text_tables.as_csv(["trial", search.figure, "state", "seconds", *keys], rows)


def _advice(present: Mapping[str, Any], best: Mapping[str, Any]) -> str:
    if not (changed := {key: value for key, value in best.items() if value != present.get(key)}):
        return "No trial beat the present params. Keep params.yaml as it is."
    lines = yaml.safe_dump(changed, sort_keys=False, default_flow_style=False, allow_unicode=True)
    return f"To keep the winner, replace these keys of params.yaml and run `dvc repro`:\n\n{lines}"
