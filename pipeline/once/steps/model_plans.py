"""The plans of the stages that train and evaluate."""

from once.config.base import Section
from once.config.plans import CachePlan, TokenizePlan
from once.config.settings import Settings
from once.config.training import BaselinesPlan, EvaluatePlan, TrainPlan


def model_plans(settings: Settings, text: TokenizePlan, cache: CachePlan, tuned: int) -> dict[str, Section]:
    train = TrainPlan(
        revision=cache.revision,
        tuned_layers=tuned,
        lora=settings.tune.lora and tuned > 0,
        text=text,
        cache=cache,
        profiles="up" in settings.augment.tasks,
        model=settings.model,
        recipe=settings.recipe,
        epochs=settings.train.epochs,
        seeds=settings.train.seeds,
    )
    return {
        "train": train,
        "evaluate": EvaluatePlan(protocol=settings.dataset.protocol),
        "baselines": BaselinesPlan(cache=cache, tuned_layers=tuned),
    }
