"""One trial of `once tune`: train with changed params, and measure the model on validation data."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from once.assembly import build_recommender
from once.config.learner import Kind
from once.config.settings import Settings
from once.config.training import TrainPlan
from once.data.ingested import Ingested
from once.experiments.grids import Changes, updated
from once.experiments.scratch import Scratch
from once.steps.evaluate import validation_figure
from once.steps.model_plans import TRIAL_SIZES
from once.steps.planning import make_plans
from once.storage.hashing import digest
from once.training.listeners import AMONG_DRAWN


@dataclass(frozen=True)
class Figure:
    """The validation figure that every trial of a search is judged by."""

    label: str
    metric: str  # as metrics.json names it
    top_k: bool  # whether it is over the whole catalogue
    curve: str  # as listeners hear it after each epoch


AUC = Figure("AUC", "auc", top_k=False, curve="validation_auc")
TOP_K = Figure("nDCG@10", "ndcg@10", top_k=True, curve="validation_ndcg")
DRAWN = Figure("nDCG@10 among drawn negatives", "ndcg@10", top_k=False, curve=f"validation_ndcg{AMONG_DRAWN}")


class Trials:
    """Trains changes to `params` in one scratch workspace, so that they share the outputs before `train`.

    Those are made at once for `params` itself. A trial trains the first seed only, and makes no final fit.
    `runs` are the settings of `params`, and then those of each kind of model that may be tried.
    """

    def __init__(self, scratch: Scratch, params: Mapping[str, Any], runs: Sequence[Settings]) -> None:
        self._scratch = scratch
        self._params = params
        self._brief = {"recipe.final_epochs": 0, "train.seeds": runs[0].train.seeds[:1]}
        self._known: dict[str, float] = {}
        self.key = digest(self._prepare({}))  # stands for the params, their data and the code
        self.kind = Ingested(scratch.workspace.folder("ingest")).kind
        self.figure = _figure(runs, self.kind)

    def measure(self, changes: Changes) -> float:
        """Changes that come to the same plans as earlier ones, as `auto` and `sasrec` may, cost nothing."""
        *inputs, train = self._prepare(changes)
        planned = train["settings"]
        key = digest(inputs, planned | {"learners": planned["learners"].get(self.kind), "refusals": None})
        if key not in self._known:
            self._scratch.run("train")
            figure = self.figure
            self._known[key] = validation_figure(self._scratch.workspace, figure.metric, top_k=figure.top_k)
        return self._known[key]

    def _prepare(self, changes: Changes) -> list[Any]:
        self._scratch.make_inputs("train", updated(self._params, changes | self._brief))
        return self._scratch.plans("train")


def _figure(runs: Sequence[Settings], kind: Kind) -> Figure:
    """A model that scores one pair at a time cannot rank the catalogue for every case, so then none does."""
    if kind != "log":
        return AUC
    for settings in runs:
        plan = TrainPlan.model_validate(make_plans(settings)["train"])
        if not build_recommender(plan.model_config_for(kind, repeats=False, sizes=TRIAL_SIZES)).matches:
            return DRAWN
    return TOP_K
