"""The settings of the prompted LLM, for each back end."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from once.config.base import Count, Section, Text

Temperature = Annotated[float, Field(ge=0, le=2)]

# Servers that users run themselves, and that send no bill.
SELF_HOSTED = ("vllm", "ollama", "llama.cpp", "llamacpp", "llama-cpp", "transformers", "sglang", "lmstudio")


class LocalLLM(Section):
    backend: Literal["local"]
    model: Text
    revision: Text | None
    temperature: Temperature | Literal["auto"]


class Price(Section):
    """Dollars for a million tokens."""

    input: Annotated[float, Field(ge=0, allow_inf_nan=False)]
    output: Annotated[float, Field(ge=0, allow_inf_nan=False)]


class OpenAILLM(Section):
    backend: Literal["openai"]
    provider: Text
    model: Text
    temperature: Temperature | Literal["auto"] | None
    reasoning_effort: Text | None
    max_tokens: Count | None
    structured: bool
    batch: bool
    price: Price | None

    @property
    def self_hosted(self) -> bool:
        return self.provider.casefold() in SELF_HOSTED

    @model_validator(mode="after")
    def _batch_exists(self) -> Self:
        if self.batch and self.self_hosted:
            raise ValueError(f"{self.provider} has no Batch API. Set overrides.llm.batch: false")
        return self


class ReleaseLLM(Section):
    backend: Literal["release"]
    source: Text | None


LLM = Annotated[LocalLLM | OpenAILLM | ReleaseLLM, Field(discriminator="backend")]


Asked = LocalLLM | OpenAILLM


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
