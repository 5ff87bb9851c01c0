"""The settings of what is trained and how: a model's parts, and a recipe."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, model_validator

from once.config.base import Count, Natural, Positive, Section, Share, Text

Kind = Literal["impressions", "log"]


def _names_a_class(part: dict[str, Any]) -> dict[str, Any]:
    if not isinstance(part.get("_target_"), str):
        raise ValueError("it needs a _target_, such as my_module.MyClass")
    return part


Part = Annotated[dict[str, Any], AfterValidator(_names_a_class)]  # a class, and its own settings


class Model(Section):
    """The parts of a model."""

    name: Text
    # How `encoder: words` reads a text, and merges an item's fields. PLM-NR needs a language model.
    words: Literal["additive", "convolution", "self_attention", "fastformer", "transformer"] | None
    views: Literal["attend", "concatenate"]
    content_encoder: Part
    history_encoder: Part
    interaction: Part


class Lora(Section):
    """The shape of the low-rank adapters on the tuned layers."""

    rank: Count
    alpha: Positive
    dropout: Share
    targets: Literal["query_value", "all"] = "query_value"  # which of a layer's projections get one


class Recipe(Section):
    """How a model is trained. docs/models.md explains each key."""

    name: Text
    scorer: Part
    objective: Part
    evidence: Part | None
    count_validation: bool
    item_embedding: bool
    optimizer: Literal["adam", "muon"]
    schedule: Literal["constant", "linear"]
    tuning_passes: Count | None
    final_epochs: Natural
    lr: Positive
    lora_lr: Positive | None
    full_lr: Positive
    word_lr: Positive | None
    similarity_lr: Positive | None
    item_id_lr: Positive | None
    batch_size: Count
    negatives: Count
    prefixes: bool
    patience: Count
    width: Count
    dropout: Share
    lora: Lora
    standardize: bool
    whiten: bool
    fusion: Literal["attention", "mean"]
    temperature: Positive | None
    residual_interests: bool
    text_evidence: bool

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.prefixes and self.objective["_target_"] == "once.training.shown_items.ShownItems":
            raise ValueError("recipe.prefixes needs recipe.in_batch. Set both to false, or both to true")
        if self.scorer.get("temperature", 1) is None:
            raise ValueError("this scorer needs a recipe.temperature")
        return self


class Learner(Section):
    """A model and its recipe, as they are for one kind of data."""

    model: Model
    recipe: Recipe
