"""The `openai` back end through the Batch API: half the price, within 24 hours."""

import json
import time
import uuid
from collections import Counter, deque
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any, TypeVar

import openai
from openai.types import Batch
from tenacity import Retrying, retry_if_exception, stop_after_attempt

from once.config.llm import OpenAILLM
from once.errors import OnceError
from once.genre.backends.endpoint import RETRIES, Fault, client_options, is_passing, read_reply, wait_as_asked
from once.genre.budget import Budget
from once.genre.journal.database import Journal, OpenBatch
from once.genre.questions import Payload
from once.runtime.progress import progress

MAX_REQUESTS, MAX_BYTES = 50_000, 190_000_000
TRIES = 3  # for one request
FIRST_POLL, LONGEST_POLL = 0.2, 60.0
DAY = 86400
RESULTS_KEPT = 30 * DAY
ENDED = ("completed", "expired", "failed", "cancelled")
URL: Any = "/v1/chat/completions"

T = TypeVar("T")


def unfinished(journal: Journal, llm: OpenAILLM, requests: Mapping[str, Payload]) -> list[OpenBatch]:
    """The batches that an earlier run submitted for any of these requests."""
    return [batch for batch in journal.batches(llm.provider) if not requests.keys().isdisjoint(batch.keys)]


class Batches:
    """Sees one set of requests through."""

    def __init__(
        self, llm: OpenAILLM, journal: Journal, budget: Budget, requests: Mapping[str, Payload]
    ) -> None:
        self.llm, self.journal, self.budget, self.requests = llm, journal, budget, requests
        self.client = openai.OpenAI(**client_options(llm)).with_options(timeout=600)
        # Each with the dollars held for it, or None where an earlier run's cap has covered it.
        self.open: dict[str, tuple[OpenBatch, float | None]] = {}
        self.waiting: deque[str] = deque()
        self.tries: Counter[str] = Counter()
        self.size = MAX_REQUESTS
        self.queue_full = False

    def run(self, label: str, *, submit: bool) -> None:
        """Collect earlier runs' batches, and with `submit` send what those leave."""
        try:
            with self.client:
                self._adopt()
                self._wait(label, submit)
        except openai.APIError as error:
            raise Fault.of(error).explain(self.llm) from None

    def _adopt(self) -> None:
        for noted in unfinished(self.journal, self.llm, self.requests):
            found = noted.id or _retried(self._find, noted)
            if found and time.time() < noted.created + RESULTS_KEPT:
                self.open[found] = noted, None
            else:
                self.journal.forget_batch(noted)
        covered = {key for noted, _ in self.open.values() for key in noted.keys}
        self.waiting.extend(key for key in self.requests if key not in covered)

    def _wait(self, label: str, submit: bool) -> None:
        pause = FIRST_POLL
        with progress(f"{label}, in batches", len(self.requests), "requests") as bar:
            while self.open or (submit and self.waiting):
                while submit and self.waiting and not self.queue_full and self._submit():
                    pause = FIRST_POLL
                if not self.open:
                    raise self.budget.exhausted()
                time.sleep(pause)
                pause, left = min(pause * 1.5, LONGEST_POLL), 0
                for batch in [self._retrieve(batch_id) for batch_id in self.open]:
                    if batch.status in ENDED:
                        self._collect(batch)
                    else:
                        left += len(self.open[batch.id][0].keys) - (
                            batch.request_counts.completed if batch.request_counts else 0
                        )
                bar.update(max(0, len(self.requests) - len(self.waiting) - left) - bar.n)

    def _submit(self) -> bool:
        """Send as many waiting requests as one file and the budget allow."""
        lines: dict[str, bytes] = {}
        size, held = 0, 0.0
        while self.waiting and len(lines) < self.size:
            key = self.waiting[0]
            line = (
                json.dumps(
                    {"custom_id": key, "method": "POST", "url": URL, "body": self.requests[key]}
                ).encode()
                + b"\n"
            )
            worst = self.budget.worst(self.requests[key], batch=True)
            if size + len(line) > MAX_BYTES or not self.budget.hold(worst):
                break
            lines[self.waiting.popleft()] = line
            size, held = size + len(line), held + worst
        if not lines:
            return False
        file = _retried(
            self.client.files.create, file=("once.jsonl", b"".join(lines.values())), purpose="batch"
        )
        noted = OpenBatch(uuid.uuid4().hex, self.llm.provider, list(lines), time.time(), None)
        self.journal.note_batch(noted)
        for attempt in _retrying():
            with attempt:
                # A request that seemed to fail may have created the batch all the same.
                found = self._find(noted) if attempt.retry_state.attempt_number > 1 else None
                batch_id = found or self._create(file.id, noted.tag)
        self.journal.note_batch(replace(noted, id=batch_id))
        self.open[batch_id] = noted, held
        return True

    def _create(self, file_id: str, tag: str) -> str:
        return self.client.batches.create(
            input_file_id=file_id, endpoint=URL, completion_window="24h", metadata={"once": tag}
        ).id

    def _find(self, noted: OpenBatch) -> str | None:
        for batch in self.client.batches.list(limit=100):  # newest first
            if (batch.metadata or {}).get("once") == noted.tag:
                return batch.id
            if batch.created_at < noted.created - DAY:
                break
        return None

    def _retrieve(self, batch_id: str) -> Batch:
        try:
            return _retried(self.client.batches.retrieve, batch_id)
        except openai.NotFoundError:
            raise OnceError(
                f"Batch {batch_id} holds some of these requests, but this account cannot see it. "
                "Run again with the OPENAI_API_KEY that submitted it, so as not to pay twice."
            ) from None

    def _collect(self, batch: Batch) -> None:
        """Keep an ended batch's replies, and queue again what it failed or left undone."""
        replies, faults = {}, {}
        for line in self._lines(batch):
            key, response = line["custom_id"], line.get("response") or {}
            if response.get("status_code") == 200:
                body = self.requests.get(key) or next(iter(self.requests.values()))
                replies[key] = read_reply(key, body, response["body"], self.budget.price, batch=True)
                continue
            fault = Fault.read(
                response.get("status_code"), line.get("error") or response["body"].get("error")
            )
            if fault.of_one_row:
                fault.warn()
                self.tries[key] = TRIES
            else:
                faults[key] = fault
        noted, held = self.open.pop(batch.id)
        self.journal.add(replies.values())
        self.journal.forget_batch(noted)
        if held is not None:
            self.budget.settle(held, sum(reply.usd for reply in replies.values()))

        left = [key for key in noted.keys if key not in replies and key in self.requests]
        if batch.status == "cancelled":
            raise OnceError(
                f"Batch {batch.id} was cancelled. Its replies are kept; run again to submit the rest."
            )
        if fatal := [fault for fault in faults.values() if not fault.passing]:
            raise fatal[0].explain(self.llm)
        self.queue_full = False
        if batch.status == "failed":
            self._make_room(batch, len(noted.keys))
        elif not (batch.status == "expired" and replies):
            self.tries.update(left)
        self.waiting.extend(key for key in left if self.tries[key] < TRIES)

    def _make_room(self, batch: Batch, size: int) -> None:
        """A batch that passed the account's cap on enqueued tokens waits for the others, or is halved."""
        errors = batch.errors.data if batch.errors and batch.errors.data else []
        fault = Fault.read(400, errors[0].to_dict() if errors else f"batch {batch.id} failed")
        if "token_limit_exceeded" not in fault.code or (size == 1 and not self.open):
            raise fault.explain(self.llm)
        if self.open:
            self.queue_full = True
        else:
            self.size = size // 2

    def _lines(self, batch: Batch) -> Iterator[dict[str, Any]]:
        for file_id in filter(None, (batch.output_file_id, batch.error_file_id)):
            content = _retried(self.client.files.content, file_id).content
            yield from (json.loads(line) for line in content.splitlines() if line.strip())


def _retrying() -> Retrying:
    return Retrying(
        retry=retry_if_exception(is_passing),
        wait=wait_as_asked,
        stop=stop_after_attempt(RETRIES + 1),
        reraise=True,
    )


def _retried(call: Callable[..., T], *arguments: Any, **keywords: Any) -> T:
    return _retrying()(call, *arguments, **keywords)
