"""What each stage needs to know. A plan holds no path, so it is the same in every folder."""

from typing import Any

from once.config.base import Section
from once.config.settings import Concator, LocalLLM, Model, OpenAILLM, Recipe

Asked = LocalLLM | OpenAILLM


class IngestPlan(Section):
    dataset: dict[str, Any]  # the settings that shape the tables
    files: dict[str, str]  # each raw file's role and content hash


class TaskPlan(Section):
    task: str
    llm: dict[str, Any] | None  # what shapes the replies; None turns the task off
    domain: str
    new_users_only: bool
    count: int  # replies for each row
    attempts: int
    max_failed: float

    def pinned(self, llm: Asked) -> Asked:
        """The settings of params.yaml, with a local model held to the revision that was planned."""
        return llm.model_copy(update=self.llm)


class RepliesPlan(Section):
    pass


class TokenizePlan(Section):
    revision: str | None  # None: words
    domain: str
    fields: dict[str, int]
    concator: Concator
    glove: str | None  # the hash of that file


class CachePlan(Section):
    revision: str | None
    frozen_layers: int
    dtype: str

    @property
    def exact(self) -> bool:
        """Whether to compute in float32 whatever the hardware has."""
        return self.dtype == "float32"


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


class ReportPlan(Section):
    settings: dict[str, Any]  # all of them, with no path
    template: str  # the hash of the page's source
