"""A search over params with Optuna. It reads validation data only."""

import logging
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import optuna
import torch
from optuna.storages.journal import JournalFileBackend, JournalStorage
from optuna.trial import FrozenTrial, TrialState

from once.errors import OnceError
from once.experiments.grids import Changes
from once.experiments.spaces import Space
from once.storage.hashing import derive_seed
from once.storage.home import AbandonedError
from once.training.listeners import listening
from once.training.time_limit import OutOfTimeError, time_limit

logger = logging.getLogger(__name__)

RANDOM_TRIALS = 4  # the first among them; then the sampler learns from the results
UNPRUNED_TRIALS = 2  # that finish before any is pruned
UNPRUNED_EPOCHS = 1  # at the start of each trial, when a high learning rate looks worse than it is
MOST_FAILURES = 5  # in a row
MOST_KILLS = 2  # of one trial, after which it counts as failed

Measure = Callable[[Changes], float]  # trains with these changes to the params, and gives the figure


class Search:
    """Looks for the changes to the params that raise one validation figure, named as listeners hear it.

    Every step is written to `path`, so a search that was stopped goes on with the same trials.
    """

    def __init__(self, path: Path, space: Space, figure: str, measure: Measure) -> None:
        self.space = space
        self.figure = figure
        self._measure = measure
        path.parent.mkdir(parents=True, exist_ok=True)
        self._study = optuna.create_study(
            storage=JournalStorage(JournalFileBackend(str(path))),
            study_name="once",
            direction="maximize",
            pruner=optuna.pruners.MedianPruner(
                n_startup_trials=UNPRUNED_TRIALS, n_warmup_steps=UNPRUNED_EPOCHS + 1
            ),
            load_if_exists=True,
        )

    @property
    def trials(self) -> list[FrozenTrial]:
        """Those that have a result, were pruned or failed. The first is of the present params."""
        return [trial for trial in self._study.trials if _has_ended(trial)]

    @property
    def finished(self) -> list[FrozenTrial]:
        return [trial for trial in self.trials if trial.state == TrialState.COMPLETE]

    @property
    def best(self) -> FrozenTrial:
        """Among equals, the earliest."""
        return max(self.finished, key=lambda trial: trial.values[0])

    @property
    def seconds(self) -> float:
        """What the trials have taken so far, in all runs of this search."""
        return sum(trial.user_attrs.get("seconds", 0) for trial in self._study.trials)

    def changes(self, trial: FrozenTrial) -> Changes:
        return {} if trial.number == self.trials[0].number else self.space.changes(trial.params)

    def run(self, *, seconds: float, trials: float) -> None:
        """Go on until either limit is reached, or every point was tried. The first trial always finishes."""
        if self.trials:
            logger.info("Going on from %d trials and %.1f minutes.", len(self.trials), self.seconds / 60)
        while not self.trials or (self.seconds < seconds and len(self.trials) < trials):
            if (trial := self._ask()) is None:
                return
            self._try(trial, seconds - self.seconds if self.trials else float("inf"))
            latest = self.trials[-MOST_FAILURES:]
            if all(each.state == TrialState.FAIL for each in latest) and len(latest) == MOST_FAILURES:
                logger.warning("The last %d trials failed, so the search stops.", MOST_FAILURES)
                return

    def _ask(self) -> optuna.Trial | None:
        """The trial that was cut short, or else a new point. None if no new point is left."""
        study = self._study
        space = self.space
        earlier = study.trials
        for running in study.get_trials(states=[TrialState.RUNNING]):
            self._drop(running.number)
        if not self.trials:
            return self._ask_for(space.present)
        if earlier[-1].user_attrs.get("started") and not _has_ended(earlier[-1]):
            return self._ask_for(earlier[-1].params)
        seed = derive_seed(0, "search", len(self.trials)) % 2**32
        study.sampler = optuna.samplers.TPESampler(n_startup_trials=RANDOM_TRIALS, seed=seed)
        trial = study.ask(space.distributions)
        tried = [space.changes(each.params) for each in self.trials]
        if space.changes(trial.params) not in tried:
            return trial
        self._drop(trial.number)
        untried = next((point for point in space.points() if space.changes(point) not in tried), None)
        return None if untried is None else self._ask_for(untried)

    def _ask_for(self, point: Mapping[str, Any]) -> optuna.Trial:
        self._study.enqueue_trial(dict(point))
        return self._study.ask({key: self.space.distributions[key] for key in point})

    def _kills(self, trial: optuna.Trial) -> int:
        """How often the process died at this trial's point, with no chance to record the time."""
        earlier = [each.user_attrs for each in self._study.trials[:-1] if each.params == trial.params]
        return sum("started" in record and "seconds" not in record for record in earlier)

    def _drop(self, number: int) -> None:
        self._study.tell(number, state=TrialState.FAIL)

    def _try(self, trial: optuna.Trial, seconds: float) -> None:
        first = not self.trials
        changes = {} if first else self.space.changes(trial.params)
        shown = ", ".join(f"{key}={value}" for key, value in changes.items()) or "the present params"
        logger.info("Trial %d: %s", len(self.trials) + 1, shown)
        trial.set_user_attr("started", True)
        start = time.monotonic()

        def on_epoch(epoch: Mapping[str, Any]) -> None:
            if epoch["phase"] == "train" and self.figure in epoch:
                trial.report(epoch[self.figure], epoch["epoch"])
                if trial.should_prune():
                    raise AbandonedError(f"pruned after epoch {epoch['epoch']}")

        value = None
        try:
            if not first and self._kills(trial) >= MOST_KILLS:
                raise OnceError("its process was killed each time, perhaps for lack of memory.")
            with listening(on_epoch), time_limit(seconds):
                value = self._measure(changes)
            state, outcome = TrialState.COMPLETE, f"{value:.4f}"
        except OutOfTimeError:
            state, outcome = TrialState.FAIL, None
        except AbandonedError as pruned:
            state, outcome = TrialState.PRUNED, str(pruned)
        except (OnceError, MemoryError, torch.OutOfMemoryError) as error:
            if first:
                raise
            state, outcome = TrialState.FAIL, f"failed: {error}"
        finally:
            trial.set_user_attr("seconds", time.monotonic() - start)
        if outcome:
            trial.set_user_attr("outcome", outcome)
        self._study.tell(trial, value, state)
        logger.info("  %s, in %.0f s", outcome or "stopped, since the time is up", time.monotonic() - start)


def _has_ended(trial: FrozenTrial) -> bool:
    """Whether a trial came to its own end, and was not cut short by the clock or by a crash."""
    return trial.state.is_finished() and "outcome" in trial.user_attrs
