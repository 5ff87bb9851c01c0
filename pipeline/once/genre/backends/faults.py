"""What an endpoint's errors mean, and when one is a single row's and when it ends the run."""

import logging
import os
import random
import re
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from email.utils import parsedate_to_datetime

import aiohttp
import openai
from tenacity import RetryCallState

from once.config.llm import OpenAILLM
from once.errors import OnceError
from once.genre.questions import CUT_OFF_ADVICE, Reply

logger = logging.getLogger(__name__)

RETRIES = 6  # of a transient fault other than a rate limit
FIRST_WAIT = 0.5  # seconds, where the server names no delay
LONGEST_WAIT = 60.0
FEW_ROWS = 8  # if this many fail before any is answered, the cause is not in the rows
NO_CREDIT = ("insufficient_quota", "billing_", "credit_balance_exhausted", "spend_limit_exceeded")
ROW_CODES = ("context_length", "context_size", "content_filter", "content_policy", "invalid_prompt")
SETTING_CODES = ("model_not_found", "unsupported_")
OVERLOADED = (503, 529)  # the request was turned away, so no work was done on it
OUTPUT_LIMIT = re.compile(r"output limit|higher max_(completion_)?tokens")
NOT_A_COMPLETION = "not_a_completion"


def scrub(text: str) -> str:
    """Hide the API key, which servers quote. A short one is a placeholder, and may be an ordinary word."""
    key = os.environ.get("OPENAI_API_KEY", "").strip()
    return text.replace(key, "[key]") if len(key) >= 12 else text


@dataclass(eq=False)
class Fault(Exception):
    """An endpoint's failure to answer one request, whether it came as an HTTP error or inside a 200."""

    status: int | None  # None where no response came
    code: str
    message: str
    headers: Mapping[str, str] = field(default_factory=dict)
    connected: bool = True

    @staticmethod
    def of(error: openai.APIError) -> "Fault":
        if isinstance(error, openai.APIStatusError):
            fault = Fault.read(error.status_code, error.body or error.message)
            fault.headers = error.response.headers
            return fault
        cause: BaseException | None = error
        while cause and not isinstance(cause, aiohttp.ClientConnectorError | aiohttp.ConnectionTimeoutError):
            cause = cause.__cause__
        return Fault(None, "", scrub(str(error.__cause__ or "") or error.message), connected=cause is None)

    @staticmethod
    def read(status: int | None, error: object) -> "Fault":
        """The fault that a response's `error` value describes."""
        if not isinstance(error, dict):
            return Fault(status, "", scrub(str(error))[:300])
        code = f"{error.get('type')} {error.get('code')}"
        return Fault(status, code, scrub(str(error.get("message", error)))[:300])

    @staticmethod
    def embedded(error: object) -> "Fault":
        """An error inside a 200. Unless its code gives a status, it is taken for a failed upstream."""
        code = str(error.get("code")) if isinstance(error, dict) else ""
        if re.fullmatch(r"[45]\d\d", code):
            return Fault.read(int(code), error)
        fault = Fault.read(502, error)
        if "rate_limit" in fault.code:
            fault.status = 429
        elif "invalid_request" in fault.code:
            fault.status = 400
        return fault

    def __str__(self) -> str:
        return f"{self.status or 'No response'}: {self.message}"

    @property
    def no_credit(self) -> bool:
        return self.status == 402 or any(word in self.code for word in NO_CREDIT)

    @property
    def of_one_row(self) -> bool:
        """Whether the server blames this request's text."""
        return any(word in self.code for word in ROW_CODES) or "maximum context length" in self.message

    @property
    def of_every_row(self) -> bool:
        """Whether the server blames the account, the model or a setting."""
        return self.no_credit or self.status in (401, 404) or any(word in self.code for word in SETTING_CODES)

    @property
    def hit_output_limit(self) -> bool:
        return bool(OUTPUT_LIMIT.search(self.message))

    @property
    def transient(self) -> bool:
        if self.of_one_row or self.of_every_row or self.headers.get("x-should-retry") == "false":
            return False
        return self.status is None or self.status in (408, 409, 429) or self.status >= 500

    @property
    def may_be_billed(self) -> bool:
        """Whether the model may have done the work although no reply came, as after a gateway's timeout."""
        if self.status is None:
            return self.connected
        failed_midway = self.status >= 500 and self.status not in OVERLOADED
        return failed_midway or self.status in (200, 408) or self.hit_output_limit

    def explain(self, llm: OpenAILLM) -> OnceError:
        """The error that ends a run on this fault, with the setting that cures it."""
        if self.no_credit:
            cause = "The account has no credit left, or has reached its spending limit. Add credit"
        elif self.status in (401, 403):
            cause = (
                "The endpoint rejected OPENAI_API_KEY, or denies it this model or this text. Check the key"
            )
        elif self.status == 404 or "model_not_found" in self.code:
            cause = (
                f"The endpoint does not serve {llm.model}, which may be retired. "
                "Check overrides.llm.model and OPENAI_BASE_URL"
            )
        elif self.hit_output_limit:
            cause = CUT_OFF_ADVICE
        elif self.code == NOT_A_COMPLETION:
            cause = "The answer is not a chat completion. Check OPENAI_BASE_URL, which usually ends in /v1"
        elif self.transient:
            cause = "The endpoint keeps failing or cannot be reached. Check OPENAI_BASE_URL or wait"
        else:
            cause = f"The endpoint rejected the request. {self._remedy()}"
        return OnceError(f"{cause}, then run again; every reply is kept. ({self})")

    def _remedy(self) -> str:
        if "temperature" in self.message:
            return "Set overrides.llm.reasoning_effort to none, or overrides.llm.temperature to null"
        if "reasoning" in self.message:
            return "Set overrides.llm.reasoning_effort to a level that it takes, such as low, or to null"
        if "response_format" in self.message or "schema" in self.message:
            return "Set overrides.llm.structured to false"
        if re.search(r"max_(completion_)?tokens", self.message):
            return "Set overrides.llm.max_tokens to a number that it takes"
        return (
            "Under overrides.llm, set temperature or reasoning_effort to null, or structured to false, "
            "to leave out what it does not support"
        )


@dataclass
class RowFaults:
    """Decides whether a request that failed for good is one row's loss, or ends the run.

    A 400 or a 403 can mean either. It is the row's if other rows are answered with the same settings.
    """

    llm: OpenAILLM
    answered: bool  # whether any row has a whole reply, from this run or an earlier one
    allowed: int  # rows that may stay unanswered
    _in_a_row: int = 0
    _last: Fault | None = None

    def note_reply(self, reply: Reply) -> None:
        if reply.finish != "length":
            self.answered = True
            self._in_a_row = 0
        elif not self.answered:
            self._count(Fault(200, "", "every reply so far ended at the output limit"))

    def give_up_row(self, fault: Fault) -> None:
        """Leave a row unanswered, so that a later run asks again, or raise if the fault is not the row's."""
        if not fault.of_one_row:
            if fault.of_every_row:
                raise fault.explain(self.llm) from None
            self._count(fault)
        logger.warning("A row stays unanswered. (%s)", fault)

    def require_an_answer(self) -> None:
        """Explain a task that was too small for its faults to stop it, and that got no answer."""
        if self._last and not self.answered:
            raise self._last.explain(self.llm)

    def _count(self, fault: Fault) -> None:
        self._last = fault
        self._in_a_row += 1
        if self._in_a_row >= FEW_ROWS and (not self.answered or self._in_a_row > self.allowed):
            raise fault.explain(self.llm) from None


def is_transient(error: BaseException) -> bool:
    return isinstance(error, Fault) and error.transient


def wait_as_asked(state: RetryCallState) -> float:
    """The delay in `retry-after-ms` or `Retry-After`, else a jittered exponential one."""
    error = state.outcome.exception() if state.outcome else None
    headers = error.headers if isinstance(error, Fault) else {}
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
