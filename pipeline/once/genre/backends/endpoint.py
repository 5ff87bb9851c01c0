"""An OpenAI-compatible endpoint: how to reach it, what to send it, and how to read its completions."""

import os
import re
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

from once.config.llm import OpenAILLM, Price
from once.errors import OnceError
from once.genre.backends.faults import NOT_A_COMPLETION, Fault, scrub
from once.genre.budget import cost, most_tokens
from once.genre.questions import Payload, Reply

OPENAI_URL = "https://api.openai.com/v1"
OTHER_NAME = {"max_tokens": "max_completion_tokens", "max_completion_tokens": "max_tokens"}
UNKNOWN_PARAMETER = re.compile(r"unsupported|not supported|unrecognized|unknown|extra", re.IGNORECASE)


def client_options(llm: OpenAILLM) -> dict[str, Any]:
    """The arguments of an `openai` client, once the address and the key have been checked."""
    url = os.environ.get("OPENAI_BASE_URL") or OPENAI_URL
    key = os.environ.get("OPENAI_API_KEY", "").strip()
    try:
        address = urlsplit(url)
        sound = address.scheme in ("http", "https") and address.hostname and address.port != 0
    except ValueError:
        sound = False
    if not sound:
        raise OnceError("OPENAI_BASE_URL is not an address like http://localhost:8000/v1.")
    at_openai = f".{address.hostname}".endswith(".api.openai.com")
    if llm.provider == "openai" and not at_openai:
        raise OnceError(
            "OPENAI_BASE_URL is not OpenAI's, so its replies must not be kept as OpenAI's. Name the server "
            "in overrides.llm.provider (vllm, ollama, llama.cpp, or any other name), or unset the variable."
        )
    if llm.provider != "openai" and at_openai:
        raise OnceError(f"overrides.llm.provider is {llm.provider}. Set OPENAI_BASE_URL to its address.")
    if at_openai and not key:
        raise OnceError("llm: openai needs OPENAI_API_KEY. Set it, or choose llm: local.")
    if not (key.isascii() and key.isprintable()):
        raise OnceError("OPENAI_API_KEY holds a character that no key has. Copy it again.")
    return {
        "base_url": url,
        "api_key": key or "none",
        "max_retries": 0,
        "timeout": 600 if llm.self_hosted else 120,
    }


@dataclass
class LimitName:
    """The name under which the token limit is sent: the payload's, or the other if the server refuses that.

    An Azure deployment's name, or a fine-tuned model's, does not say which it takes. A reply's key is made
    from the payload either way.
    """

    swapped: bool = False

    def apply(self, body: Payload) -> Payload:
        return {OTHER_NAME.get(name, name): value for name, value in body.items()} if self.swapped else body

    def adapt(self, body: Payload, fault: Fault) -> bool:
        """Swap the name if `fault` refuses the one in `body`, and say whether it does."""
        named = any(name in body and name in fault.message for name in OTHER_NAME)
        refused = named and fault.status in (400, 422) and bool(UNKNOWN_PARAMETER.search(fault.message))
        self.swapped |= refused
        return refused


def read_reply(key: str, body: Payload, completion: Any, price: Price, *, batch: bool) -> Reply:
    """The reply in the body of a 200. Raises a `Fault` if that holds an error, or no choice."""
    if isinstance(completion, dict) and completion.get("error"):
        raise Fault.embedded(completion["error"])
    try:
        choice = completion["choices"][0]
        if choice.get("error") or choice.get("finish_reason") == "error":
            raise Fault.embedded(choice.get("error") or "the reply ended with an error")
        message = choice.get("message") or {}  # a filtered choice may have none
        finish = "refusal" if message.get("refusal") else str(choice.get("finish_reason") or "stop")
        text = scrub(str(message.get("refusal") or _text(message))).encode(errors="replace").decode()
        tokens = _billed_tokens(body, completion.get("usage") or {})
    except (LookupError, TypeError, AttributeError, ValueError):
        raise Fault(200, NOT_A_COMPLETION, scrub(str(completion))[:200]) from None
    return Reply(key, text, finish, *tokens, cost(price, *tokens, batch=batch))


def _text(message: dict[str, Any]) -> object:
    content = message.get("content")
    if isinstance(content, list):
        content = "".join(part["text"] for part in content if part.get("type") == "text")
    if content:
        return content
    # A server's reasoning parser can take the whole answer for reasoning. Real reasoning starts with prose.
    misplaced = str(message.get("reasoning_content") or message.get("reasoning") or "").lstrip()
    return misplaced if misplaced.startswith(("{", "```")) else ""


def _billed_tokens(body: Payload, usage: dict[str, Any]) -> tuple[int, int]:
    """Input and output tokens. The upper bounds stand in for what the server does not report."""
    most_input, most_output = most_tokens(body)
    inputs = int(usage.get("prompt_tokens") or 0)
    # Some servers bill reasoning, but count it only in the total.
    outputs = max(int(usage.get("completion_tokens") or 0), int(usage.get("total_tokens") or 0) - inputs)
    return inputs or most_input, outputs or most_output
