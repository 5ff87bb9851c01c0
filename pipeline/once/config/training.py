"""The plans of the stages that train and evaluate."""

from once.config.base import Section
from once.config.plans import CachePlan, TokenizePlan
from once.config.settings import Model, Recipe


class TrainPlan(Section):
    revision: str | None
    text: TokenizePlan  # with the cache's plan, how a trained model is to read an item that it has not seen
    cache: CachePlan
    tuned_layers: int
    lora: bool
    profiles: bool
    model: Model
    recipe: Recipe
    epochs: int
    seeds: list[int]


class Sizes(Section):
    """What the data sets of a model's shape."""

    items: int  # real ones
    users: int
    categories: int
    topics: int
    regions: int
    words: int
    word_width: int


class Trained(Section):
    """What `train` says of its models."""

    plan: TrainPlan
    sizes: Sizes
    compute_dtype: str
    tables: str  # the hash of the tables that it read


class EvaluatePlan(Section):
    protocol: str


class BaselinesPlan(Section):
    cache: CachePlan
    tuned_layers: int
