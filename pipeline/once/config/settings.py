"""Typed settings."""

from string import Formatter
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, SerializeAsAny, field_validator, model_validator

from once.config.base import Count, Natural, Positive, Section, Share, Text
from once.config.datasets import Dataset, with_default_limits
from once.config.llm import LLM

TaskName = Literal["cs", "up", "cg", "up_cg"]


class Concator(Section):
    opening: Text
    marker: str

    @model_validator(mode="after")
    def _known_placeholders(self) -> Self:
        for template, allowed in ((self.opening, "noun"), (self.marker, "field")):
            if any(name not in (None, allowed) for _, name, _, _ in Formatter().parse(template)):
                raise ValueError(f"{template!r} may hold no placeholder but {{{allowed}}}")
        return self


class Augment(Section):
    tasks: list[TaskName]
    generated: Natural
    attempts: Count
    max_failed: Annotated[float, Field(ge=0, le=1)]


class Encoder(Section):
    model: Text | None  # a hub id or a folder; None learns words from scratch
    revision: Text | None
    depth: Count | None  # of a preset's model, so that planning needs no network
    glove: Text | None  # a file of word vectors for words to start from
    cache_dtype: Literal["bfloat16", "float32"]


class Tune(Section):
    layers: Natural | Literal["all"]
    lora: bool


Pooling = Literal["additive", "convolution", "self_attention", "fastformer", "transformer"]
SEE_CANDIDATE = ("poly_attention", "local_activation", "behavior_sequence")


class Model(Section):
    name: Text
    words: Pooling | None  # how `encoder: words` reads a text; None needs a language model
    views: Literal["attend", "concatenate"]
    history_encoder: Literal[
        Pooling, "long_and_short_term", "poly_attention", "local_activation", "behavior_sequence"
    ]
    interaction: Literal["dot", "target_aware", "deep", "deep_and_cross", "inner_product"]

    @property
    def matches(self) -> bool:
        """Whether one matrix product scores any items for a user."""
        return self.interaction == "dot" and self.history_encoder not in SEE_CANDIDATE

    @property
    def user_vectors(self) -> int:
        return {"poly_attention": 32, "behavior_sequence": 2}.get(self.history_encoder, 1)

    @model_validator(mode="after")
    def _parts_fit(self) -> Self:
        if self.user_vectors > 1 and self.interaction not in ("target_aware", "deep"):
            raise ValueError(f"{self.history_encoder} gives several vectors, which need target_aware or deep")
        return self


class Lora(Section):
    rank: Count
    alpha: Positive
    dropout: Share


class Recipe(Section):
    name: Text
    lr: Positive
    lora_lr: Positive | None
    full_lr: Positive
    batch_size: Count
    negatives: Count
    patience: Count
    width: Count
    dropout: Share
    lora: Lora
    standardize: bool
    fusion: Literal["attention", "mean"]
    temperature: Positive | None
    word_lr: Positive | None
    similarity_lr: Positive | None
    in_batch: bool
    prefixes: bool
    item_id_lr: Positive | None
    residual_interests: bool


class Train(Section):
    epochs: Count
    seeds: Annotated[list[Natural], Field(min_length=1)]

    @field_validator("seeds")
    @classmethod
    def _distinct(cls, seeds: list[int]) -> list[int]:
        if len(set(seeds)) < len(seeds):
            raise ValueError("a seed is listed twice")
        return seeds


class Settings(Section):
    dataset: Annotated[SerializeAsAny[Dataset], BeforeValidator(Dataset.of)]
    concator: Concator
    augment: Augment
    llm: LLM
    encoder: Encoder
    tune: Tune
    model: Model
    recipe: Recipe
    train: Train

    @property
    def summary_field(self) -> str:
        """Where the summarizer writes: a better title for news, a description for anything else."""
        return "title" if self.dataset.domain == "news" else "description"

    @property
    def fields(self) -> dict[str, int]:
        """The fields that the content encoder reads, in order, each with its token limit."""
        names = list(self.dataset.default_fields())
        if "cs" in self.augment.tasks:
            names.append(self.summary_field)
        return self.dataset.fields or with_default_limits(names)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        model, recipe = self.model, self.recipe
        if model.words is None and self.encoder.model is None:
            raise ValueError("model: plmnr needs a language model. Choose an encoder other than words")
        if self.encoder.glove and self.encoder.model:
            raise ValueError("overrides.encoder.glove is for encoder: words")
        if recipe.in_batch and not (model.matches or recipe.temperature):
            raise ValueError(
                "recipe.in_batch needs a recipe.temperature, or a model that scores by dot product"
            )
        if recipe.prefixes and not recipe.in_batch:
            raise ValueError("recipe.prefixes needs recipe.in_batch. Set both to false, or both to true")
        summarized = self.summary_field if "cs" in self.augment.tasks else None
        if summarized and summarized not in self.fields:
            raise ValueError(
                f"augment: cs writes each item's {summarized}, which overrides.dataset.fields leaves out. "
                "Add that field or drop cs"
            )
        return self
