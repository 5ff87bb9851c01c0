"""The settings of the prompted LLM, for each back end."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from once.config.base import Count, Section, Text
from once.config.task_files import STAGE_TASKS, SUMMARY, TaskFile, built_in_task
from once.errors import OnceError

Temperature = Annotated[float, Field(ge=0, le=2)]
Dollars = Annotated[float, Field(ge=0, allow_inf_nan=False)]

# Servers that users run themselves, and that send no bill.
SELF_HOSTED = ("vllm", "ollama", "llama.cpp", "llamacpp", "llama-cpp", "transformers", "sglang", "lmstudio")


class LocalLLM(Section):
    """The settings of `llm: local`: an instruct model that runs in this process."""

    backend: Literal["local"]
    model: Text
    revision: Text | None
    temperature: Temperature | Literal["auto"]


class Price(Section):
    """A model's price, in dollars for a million tokens."""

    input: Dollars
    output: Dollars


class OpenAILLM(Section):
    """The settings of `llm: openai`: OpenAI's API, or any server that is compatible with it."""

    backend: Literal["openai"]
    provider: Text
    model: Text
    temperature: Temperature | Literal["auto"] | None
    reasoning_effort: Text | None
    max_tokens: Count | None
    structured: bool
    batch: bool
    price: Price | None
    budget_usd: Dollars | None = None

    @property
    def self_hosted(self) -> bool:
        return self.provider.casefold() in SELF_HOSTED

    @model_validator(mode="after")
    def _batch_exists(self) -> Self:
        if self.batch and self.self_hosted:
            raise ValueError(f"{self.provider} has no Batch API. Set overrides.llm.batch: false")
        return self


class ReleaseLLM(Section):
    """The settings of `llm: release`: the replies that the paper's authors published."""

    backend: Literal["release"]
    source: Text | None


LLM = Annotated[LocalLLM | OpenAILLM | ReleaseLLM, Field(discriminator="backend")]


Asked = LocalLLM | OpenAILLM


class TaskPlan(Section):
    """All that shapes the output of one GENRE task, apart from its input tables.

    A stage's plan is that of its built-in task, with the workspace's own tasks under `added`.
    """

    task: str  # the stage of a built-in task, or an added one's name
    file: TaskFile = Field(default_factory=lambda plan: built_in_task(STAGE_TASKS[plan["task"]]))
    llm: dict[str, Any] | None  # what shapes the replies; None turns the task off
    domain: str
    other_nouns: list[str] = Field(default_factory=list)  # under which kept replies are as good
    summary_field: str = SUMMARY  # the column that takes what the file calls `summary`
    new_users_only: bool
    count: int  # items to generate for each user
    attempts: int
    max_failed: float
    added: list["TaskPlan"] = Field(default_factory=list)

    @property
    def backend(self) -> str | None:
        return self.llm["backend"] if self.llm else None

    @property
    def worded(self) -> TaskFile:
        return self.file.for_noun(self.domain)

    @property
    def columns(self) -> dict[str, str]:
        """Where each of the reply's keys goes."""
        columns = self.worded.columns
        return {key: self.summary_field if name == SUMMARY else name for key, name in columns.items()}

    @property
    def running(self) -> list["TaskPlan"]:
        """The stage's tasks that are on."""
        return [plan for plan in (self, *self.added) if plan.llm is not None]

    def pinned(self, llm: Asked) -> Asked:
        """The planned settings, with what a plan leaves out (a model's folder, the price) from `llm`."""
        return llm.model_copy(update=self.llm)

    def require(self, name: str, found: object) -> None:
        """Refuse an LLM whose setting `name` is not the planned one."""
        if not self.llm or self.llm[name] != found:
            raise OnceError(
                f"The llm of params.yaml has changed since it was planned. Run `dvc repro {self.file.stage}`."
            )

    def require_llm(self, llm: Asked | ReleaseLLM) -> None:
        """Refuse any but the planned back end and paid model, since a price is that of its own model."""
        self.require("backend", llm.backend)
        if llm.backend == "openai":
            self.require("provider", llm.provider)
            self.require("model", llm.model)


class Summarizer(Section):
    """All that is needed, with no workspace, to write the same fields for more items."""

    plan: TaskPlan
    llm: Annotated[Asked, Field(discriminator="backend")]

    @property
    def fields(self) -> list[str]:
        return [column for plan in self.plan.running for column in plan.columns.values()]
