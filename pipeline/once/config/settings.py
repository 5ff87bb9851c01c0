"""The typed settings that params.yaml and the presets resolve to."""

from string import Formatter
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, SerializeAsAny, field_validator, model_validator

from once.config.base import Count, Natural, Section, Text
from once.config.datasets import Dataset
from once.config.learner import Kind, Learner, Model, Recipe
from once.config.llm import LLM

TaskName = Literal["cs", "up", "cg", "up_cg"]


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


class Augment(Section):
    """Which GENRE tasks run, and how many bad replies they bear."""

    tasks: list[TaskName]
    generated: Natural
    attempts: Count
    max_failed: Annotated[float, Field(ge=0, le=1)]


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
    def summary_field(self) -> str:
        """Where the summarizer writes: a better title for news, a description for anything else."""
        return "title" if self.dataset.domain == "news" else "description"

    @property
    def fields(self) -> dict[str, int]:
        """The fields that the content encoder reads, in order, each with its token limit."""
        names = list(self.dataset.default_fields())
        if "cs" in self.augment.tasks:
            names.append(self.summary_field)
        return self.dataset.fields or self.dataset.token_limits(names)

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
        summarized = self.summary_field if "cs" in self.augment.tasks else None
        if summarized and summarized not in self.fields:
            raise ValueError(
                f"augment: cs writes each item's {summarized}, which overrides.dataset.fields leaves out. "
                "Add that field or drop cs"
            )
        return self
