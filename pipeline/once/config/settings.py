"""The typed settings that params.yaml and the presets resolve to."""

from string import Formatter
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, SerializeAsAny, field_validator, model_validator

from once.config.augment import Augment
from once.config.base import Count, Natural, Section, Text
from once.config.datasets import Dataset
from once.config.learner import Kind, Learner, Model, Recipe
from once.config.llm import LLM


class Concator(Section):
    """The templates of the natural concator, which joins an item's fields into one text."""

    opening: Text
    marker: str

    @model_validator(mode="after")
    def _known_placeholders(self) -> Self:
        for template, allowed in ((self.opening, "noun"), (self.marker, "field")):
            if any(name not in (None, allowed) for _, name, _, _ in Formatter().parse(template)):
                raise ValueError(f"{template!r} may hold no placeholder but {{{allowed}}}")
        return self


class Encoder(Section):
    """The language model that reads the items, if there is one."""

    model: Text | None  # a hub id or a folder; None learns words from scratch
    revision: Text | None
    depth: Count | None  # of a preset's model, so that planning needs no network
    glove: Text | None  # a file of word vectors for words to start from
    vectors: Text | None  # a file of item vectors, which take the place of the model
    pooling: Literal["auto", "own", "mean", "tokens"]
    cache_dtype: Literal["bfloat16", "float32"]

    @model_validator(mode="before")
    @classmethod
    def _vectors_replace_the_model(cls, values: Any) -> Any:
        if isinstance(values, dict) and values.get("vectors"):
            return values | dict.fromkeys(["model", "revision", "depth", "glove"])
        return values


class Tune(Section):
    """How many of the language model's top layers learn, and whether through LoRA."""

    layers: Natural | Literal["all"]
    lora: bool


class Train(Section):
    """The most epochs to train for, and the seed of each model."""

    epochs: Count
    seeds: Annotated[list[Natural], Field(min_length=1)]

    @field_validator("seeds")
    @classmethod
    def _distinct(cls, seeds: list[int]) -> list[int]:
        if len(set(seeds)) < len(seeds):
            raise ValueError("a seed is listed twice")
        return seeds


class Settings(Section):
    """Every setting of a run, validated."""

    dataset: Annotated[SerializeAsAny[Dataset], BeforeValidator(Dataset.of)]
    concator: Concator
    augment: Augment
    llm: LLM
    encoder: Encoder
    tune: Tune
    learners: dict[Kind, Learner]  # for each kind of data that the data set may hold, the likelier first
    refusals: dict[Kind, str]  # why the params do not fit a kind
    custom_parts: bool = Field(default=False, exclude=True)
    train: Train

    @property
    def model(self) -> Model:
        return next(iter(self.learners.values())).model

    @property
    def recipe(self) -> Recipe:
        return next(iter(self.learners.values())).recipe

    @property
    def fields(self) -> dict[str, int]:
        """The fields that the content encoder reads, in order, each with its token limit."""
        own = self.dataset.fields or self.dataset.token_limits(self.dataset.default_fields())
        return own | self.augment.written_fields(self.dataset) | own

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.encoder.vectors and self.augment.tasks:
            raise ValueError(
                "set augment: none. With overrides.encoder.vectors no text is read, so none is worth writing"
            )
        if self.model.words is None and not (self.encoder.model or self.encoder.vectors):
            raise ValueError("model: plmnr needs a language model. Choose an encoder other than words")
        if self.encoder.glove and self.encoder.model:
            raise ValueError("overrides.encoder.glove is for encoder: words")
        self.augment.written_fields(self.dataset)  # which refuses to overwrite a field
        return self
