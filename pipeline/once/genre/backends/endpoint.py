"""An OpenAI-compatible endpoint: how to reach it, and what its replies and faults mean."""

import os
import random
import sys
import time
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from typing import Any
from urllib.parse import urlsplit

import openai
from tenacity import RetryCallState

from once.config.llm import OpenAILLM, Price
from once.errors import OnceError
from once.genre.budget import cost, most_tokens
from once.genre.questions import Payload, Reply

OPENAI_URL = "https://api.openai.com/v1"
RETRIES = 6  # of a passing fault other than a rate limit
FIRST_WAIT, LONGEST_WAIT = 0.5, 60.0  # seconds, where the server names no delay
NO_CREDIT = ("insufficient_quota", "billing_", "credit_balance_exhausted", "spend_limit_exceeded")
# Faults of one row's text. Asking again cannot help, and stopping would block every other row.
ROW_FAULTS = ("context_length", "context_size", "content_filter", "content_policy", "invalid_prompt")


def client_options(llm: OpenAILLM) -> dict[str, Any]:
    url, key = os.environ.get("OPENAI_BASE_URL") or OPENAI_URL, os.environ.get("OPENAI_API_KEY", "").strip()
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


def read_reply(key: str, body: Payload, completion: Any, price: Price, *, batch: bool) -> Reply:
    try:
        choice, usage = completion["choices"][0], completion.get("usage") or {}
        refusal, content = choice["message"].get("refusal"), choice["message"].get("content")
    except (LookupError, TypeError, AttributeError):
        raise OnceError(
            f"The endpoint's answer is not a chat completion: {scrub(str(completion))[:200]}. "
            "Check OPENAI_BASE_URL, which usually ends in /v1."
        ) from None
    most_in, most_out = most_tokens(body)  # stand in where the server reports no usage
    tokens = usage.get("prompt_tokens") or most_in, usage.get("completion_tokens", most_out) or 0
    text = scrub(str(refusal or content or "")).encode(errors="replace").decode()
    finish = "refusal" if refusal else choice.get("finish_reason") or "stop"
    return Reply(key, text, finish, *tokens, cost(price, *tokens, batch=batch))


def scrub(text: str) -> str:
    """Servers quote a rejected key. A short one is a placeholder, and may be an ordinary word."""
    key = os.environ.get("OPENAI_API_KEY", "").strip()
    return text.replace(key, "[key]") if len(key) >= 12 else text


@dataclass(frozen=True)
class Fault:
    status: int | None  # None where no response came
    code: str
    message: str

    @staticmethod
    def of(error: openai.APIError) -> "Fault":
        if isinstance(error, openai.APIStatusError):
            return Fault.read(error.status_code, error.body or error.message)
        return Fault(None, "", scrub(str(error.__cause__ or "") or error.message))

    @staticmethod
    def read(status: int | None, body: object) -> "Fault":
        if not isinstance(body, dict):
            return Fault(status, "", scrub(str(body))[:300])
        return Fault(
            status, f"{body.get('type')} {body.get('code')}", scrub(str(body.get("message", body)))[:300]
        )

    @property
    def no_credit(self) -> bool:
        return self.status == 402 or any(word in self.code for word in NO_CREDIT)

    @property
    def of_one_row(self) -> bool:
        return any(word in self.code for word in ROW_FAULTS) or "maximum context length" in self.message

    @property
    def passing(self) -> bool:
        retryable = self.status is None or self.status in (408, 409, 429) or self.status >= 500
        return retryable and not self.no_credit and not self.of_one_row

    def warn(self) -> None:
        """A fault of one row costs nothing and is not kept, so a later run asks again."""
        print(f"A row stays unanswered. ({self.status or 'No response'}: {self.message})", file=sys.stderr)

    def explain(self, llm: OpenAILLM) -> OnceError:
        if self.no_credit:
            cause = "The account has no credit left, or has reached its spending limit. Add credit"
        elif self.status in (401, 403):
            cause = "The endpoint rejected OPENAI_API_KEY, or denies it this model. Check the key"
        elif self.status == 404 or "model_not_found" in self.code:
            cause = (
                f"The endpoint does not serve {llm.model}, which may be retired. "
                "Check overrides.llm.model and OPENAI_BASE_URL"
            )
        elif self.passing:
            cause = "The endpoint keeps failing or cannot be reached. Check OPENAI_BASE_URL or wait"
        else:
            cause = (
                "The endpoint rejected the request. Under overrides.llm, set temperature or reasoning_effort "
                "to null, or structured to false, to leave out what it does not support"
            )
        return OnceError(
            f"{cause}, then run again; every reply is kept. ({self.status or 'No response'}: {self.message})"
        )


def is_passing(error: BaseException) -> bool:
    if isinstance(error, openai.APIStatusError) and error.response.headers.get("x-should-retry") == "false":
        return False
    return isinstance(error, openai.APIError) and Fault.of(error).passing


def wait_as_asked(state: RetryCallState) -> float:
    """The delay in `retry-after-ms` or `Retry-After`, else a jittered exponential one."""
    error = state.outcome.exception() if state.outcome else None
    headers = error.response.headers if isinstance(error, openai.APIStatusError) else {}
    readers = (
        lambda: float(headers["retry-after-ms"]) / 1000,
        lambda: float(headers["retry-after"]),
        lambda: parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time(),
    )
    for read in readers:
        try:
            return max(0.0, read())
        except (KeyError, ValueError):
            continue
    return min(FIRST_WAIT * 2 ** min(state.attempt_number - 1, 16), LONGEST_WAIT) * random.uniform(0.5, 1)
