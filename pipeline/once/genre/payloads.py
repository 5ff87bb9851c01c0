"""A question as a request's body, and the key under which its reply is kept."""

import re

from once.config.llm import LocalLLM, OpenAILLM
from once.genre.questions import Payload, Question
from once.genre.shapes import json_schema
from once.storage.hashing import digest

OPENAI_MODEL = re.compile(r"gpt-\d|o\d")
NO_REASONING = re.compile(r"gpt-[34]")
REASONING_TOKENS = 4000  # `max_completion_tokens` counts reasoning too


def reply_key(llm: LocalLLM | OpenAILLM, body: Payload, *, sample: int, attempt: int) -> str:
    """Stored replies are found by this. Changing it loses every reply that users have paid for."""
    return digest("local" if llm.backend == "local" else llm.provider, body, sample, attempt)


def may_think(body: Payload) -> bool:
    """Whether the model may spend output tokens on reasoning, for all that its name and settings say."""
    return body.get("reasoning_effort") != "none" and not NO_REASONING.match(body["model"])


def payload(llm: LocalLLM | OpenAILLM, question: Question) -> Payload:
    """The body that a reply's key is made from, so it is frozen. A back end may adapt what it sends."""
    temperature = question.task.temperature if llm.temperature == "auto" else llm.temperature
    schema = json_schema(question.shape, tight=llm.backend == "local")
    limit = question.task.max_tokens
    if llm.backend == "local":
        messages = question.messages(local=True)
        return {
            "model": llm.revision,
            "messages": messages,
            "schema": schema,
            "max_tokens": limit,
            "temperature": temperature,
        }

    # Ollama reads only `max_tokens`, which OpenAI's newer models reject.
    native = not llm.self_hosted and OPENAI_MODEL.match(llm.model)
    effort = llm.reasoning_effort
    if effort == "auto":
        effort = "none" if native and not NO_REASONING.match(llm.model) else None
    if effort not in (None, "none"):
        limit += REASONING_TOKENS
        temperature = None if llm.temperature == "auto" else temperature
    response_format = {
        "type": "json_schema",
        "json_schema": {"name": "reply", "strict": True, "schema": schema},
    }
    body = {
        "model": llm.model,
        "messages": question.messages(local=False),
        "response_format": response_format if llm.structured else None,
        "max_completion_tokens" if native else "max_tokens": llm.max_tokens or limit,
        "temperature": temperature,
        "reasoning_effort": effort,
    }
    return {name: value for name, value in body.items() if value is not None}
