"""The plans of the stages that train and evaluate."""

from once.config.base import Section
from once.config.fingerprint import targets_in
from once.config.model import Sizes
from once.config.plans import CachePlan, TokenizePlan
from once.config.settings import Settings
from once.config.training import BaselinesPlan, EvaluatePlan, TrainPlan
from once.errors import OnceError

TRIAL_SIZES = Sizes(items=2, users=2, categories=2, topics=2, regions=2, words=2, word_width=2)


def model_plans(settings: Settings, text: TokenizePlan, cache: CachePlan, tuned: int) -> dict[str, Section]:
    history = settings.dataset.kept_clicks
    train = TrainPlan(
        text=text,
        cache=cache,
        tuned_layers=tuned,
        lora=settings.tune.lora and tuned > 0,
        profiles=settings.augment.profiles,
        history=history,
        learners=settings.learners,
        refusals=settings.refusals,
        epochs=settings.train.epochs,
        seeds=settings.train.seeds,
    )
    if settings.custom_parts:
        _try_parts(train)
    targets = sorted(set(targets_in(train.model_dump(mode="json"))))
    return {
        "train": train,
        "evaluate": EvaluatePlan(
            protocol=settings.dataset.protocol, parts=[{"_target_": name} for name in targets]
        ),
        "baselines": BaselinesPlan(cache=cache, tuned_layers=tuned, history=history),
    }


def _try_parts(plan: TrainPlan) -> None:
    """Build the user's choice of parts now, before any reply or cache is paid for."""
    from once.assembly import check_parts  # torch takes a second to load

    errors = []
    for kind, learner in plan.learners.items():
        try:
            check_parts(plan.model_config_for(kind, repeats=False, sizes=TRIAL_SIZES), learner.recipe)
        except OnceError as error:
            errors.append(error)
    if len(errors) == len(plan.learners):
        raise OnceError(f"params.yaml: {errors[0]}")
