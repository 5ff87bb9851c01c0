"""The settings of the prompted LLM, for each back end."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from once.config.base import Count, Section, Text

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
    """All that shapes the output of one GENRE stage, apart from its input tables."""

    task: str
    llm: dict[str, Any] | None  # what shapes the replies; None turns the task off
    domain: str
    new_users_only: bool
    count: int  # replies for each row
    attempts: int
    max_failed: float

    @property
    def backend(self) -> str | None:
        return self.llm["backend"] if self.llm else None

    def pinned(self, llm: Asked) -> Asked:
        """The planned settings, with what a plan leaves out (a model's folder, the price) from `llm`."""
        return llm.model_copy(update=self.llm)
