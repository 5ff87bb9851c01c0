"""Choose how a language model's frozen part runs."""

from dataclasses import replace
from pathlib import Path

import torch

from once.config.plans import CachePlan
from once.dire.architecture import why_not_split
from once.dire.backbone import Backbone, ResidentBackbone
from once.dire.frozen_models import FrozenModel, LowerLayers, MeanOfTokens
from once.dire.stored_states import StoredStates
from once.dire.whole_models import SentenceModel, WholeModel
from once.runtime.device import DTYPES, Compute
from once.storage import hub


def frozen_model(
    folder: Path,
    plan: CachePlan,
    compute: Compute,
    *,
    stored: StoredStates | None = None,
    backbone: type[Backbone] = Backbone,
) -> FrozenModel:
    """What gives the states that `plan` caches. A pooled one starts from the tokens' `stored` states."""
    if as_it_applies(plan, folder).pooling == "own":
        return SentenceModel(folder, compute, stored)
    dtype = DTYPES[plan.dtype]
    model = (
        WholeModel(folder, compute, dtype=dtype)
        if why_not_split(folder)
        else LowerLayers(backbone(folder, compute), depth=plan.frozen_layers, dtype=dtype)
    )
    return MeanOfTokens(model, stored) if plan.pooled else model


def resident_model(folder: Path, plan: CachePlan, compute: Compute) -> FrozenModel:
    """The same, kept in memory for a process that has other threads.

    While transformers loads a whole model, it makes that model's dtype the default of every thread. So such
    a model takes the dtype that is the default already.
    """
    if as_it_applies(plan, folder).pooling == "own" or why_not_split(folder):
        compute = replace(compute, dtype=torch.get_default_dtype())
    return frozen_model(folder, plan, compute, backbone=ResidentBackbone)


def as_it_applies(plan: CachePlan, folder: Path) -> CachePlan:
    """The plan, with the pooling that this model has."""
    lacks_own = plan.pooling == "own" and not (folder / hub.MODULES).is_file()
    return plan.model_copy(update={"pooling": "mean"}) if lacks_own else plan
