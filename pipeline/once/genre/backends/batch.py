"""The `openai` back end through the Batch API: half the price, within 24 hours."""

import logging
import time
import uuid
from collections import Counter, deque
from collections.abc import Mapping
from dataclasses import replace
from itertools import islice
from typing import Any

import openai
from openai.types import Batch

from once.config.llm import OpenAILLM
from once.errors import OnceError
from once.genre.backends.batch_api import DAY, BatchAPI, request_line
from once.genre.backends.endpoint import LimitName, client_options, read_reply
from once.genre.backends.faults import FEW_ROWS, Fault, RowFaults
from once.genre.budget import Budget
from once.genre.journal.database import Journal, OpenBatch
from once.genre.payloads import may_think
from once.genre.questions import Payload, Reply
from once.runtime.progress import progress

logger = logging.getLogger(__name__)

MAX_REQUESTS = 50_000
MAX_BYTES = 190_000_000
TRIES = 3  # for one request
PARTIAL_BATCHES = 3  # that the cap may cut short in one stage, since each may take a day
FIRST_POLL = 0.2  # seconds
LONGEST_POLL = 60.0
RESULTS_KEPT = 30 * DAY
ENDED = ("completed", "expired", "failed", "cancelled")


class BatchBackend:
    """Submits requests as batches under the cap, waits for them, and puts their replies in the journal.

    It first collects the batches that earlier runs left. With `llm.batch` off, that is all that it does.
    """

    def __init__(
        self, llm: OpenAILLM, journal: Journal, budget: Budget, faults: RowFaults, label: str
    ) -> None:
        self._llm = llm
        self._journal = journal
        self._budget = budget
        self._faults = faults
        self._label = label
        self._limit_name = LimitName()
        self._size = MAX_REQUESTS
        self._queue_full = False
        self._partial_batches = 0
        # Each batch by its id, with the dollars held for it, or None where an earlier run's cap covered it.
        self._open: dict[str, tuple[OpenBatch, float | None]] = {}
        self._waiting: deque[str] = deque()
        self._tries: Counter[str] = Counter()

    def __call__(self, requests: Mapping[str, Payload]) -> None:
        self._requests = requests
        entries = self._journal.batches(self._llm.provider)
        earlier = [entry for entry in entries if not requests.keys().isdisjoint(entry.keys)]
        if not earlier and not self._llm.batch:
            return
        try:
            with openai.OpenAI(**client_options(self._llm)).with_options(timeout=600) as client:
                self._api = BatchAPI(client)
                self._adopt(earlier)
                self._wait()
        except Fault as fault:
            raise fault.explain(self._llm) from None

    def _adopt(self, entries: list[OpenBatch]) -> None:
        for entry in entries:
            batch_id = entry.id or self._api.find(entry)
            if batch_id and time.time() < entry.created + RESULTS_KEPT:
                self._open[batch_id] = entry, None
            else:
                self._forget(entry, None)
        covered = {key for entry, _ in self._open.values() for key in entry.keys}
        # In the order of their keys, which are hashes, so that a trial batch is a random sample.
        self._waiting = deque(sorted(self._requests.keys() - covered))

    def _wait(self) -> None:
        pause = FIRST_POLL
        with progress(f"{self._label}, in batches", len(self._requests), "requests") as bar:
            while self._open or (self._llm.batch and self._waiting):
                while self._llm.batch and not self._queue_full and (lines := self._next_lines()):
                    self._submit(lines)
                    pause = FIRST_POLL
                time.sleep(pause)
                pause = min(pause * 1.5, LONGEST_POLL)
                left = 0
                for batch in [self._api.retrieve(batch_id) for batch_id in self._open]:
                    if batch.status in ENDED:
                        self._collect(batch)
                    else:
                        completed = batch.request_counts.completed if batch.request_counts else 0
                        left += len(self._open[batch.id][0].keys) - completed
                bar.update(max(0, len(self._requests) - len(self._waiting) - left) - bar.n)

    def _next_lines(self) -> dict[str, bytes]:
        """The next batch's requests, or none if it should wait for those that are open."""
        if not self._waiting:
            return {}
        # A model that may think gets a few rows first, to show that it answers and what it bills.
        trial = not self._faults.answered and may_think(self._requests[self._waiting[0]])
        if trial and self._open:
            return {}
        lines: dict[str, bytes] = {}
        size = 0
        room = self._budget.cap - self._budget.committed
        for key in islice(self._waiting, min(FEW_ROWS, self._size) if trial else self._size):
            line = request_line(key, self._limit_name.apply(self._requests[key]))
            size += len(line)
            if size > MAX_BYTES:
                break
            worst = self._worst(key)
            if worst and worst > room:
                return {} if self._open else self._cut_short(lines)
            room -= worst
            lines[key] = line
        return lines

    def _cut_short(self, lines: dict[str, bytes]) -> dict[str, bytes]:
        """Allow a batch that the cap has cut short, but not an ever longer tail of ever smaller ones."""
        enough = self._budget.committed + sum(map(self._worst, self._waiting))
        if not lines or self._partial_batches == PARTIAL_BATCHES:
            raise self._budget.exhausted(enough)
        self._partial_batches += 1
        logger.warning(
            "The cap has room for %d of %d requests at their highest cost, so the rest must wait for this "
            "batch, and may not fit. A cap of $%.2f would take them all.",
            *(len(lines), len(self._waiting), enough + 0.005),
        )
        return lines

    def _worst(self, key: str) -> float:
        return self._budget.worst(self._requests[key], batch=True)

    def _submit(self, lines: dict[str, bytes]) -> None:
        held = sum(self._worst(self._waiting.popleft()) for _ in lines)
        self._budget.held += held
        self._budget.save()
        entry = OpenBatch(uuid.uuid4().hex, self._llm.provider, list(lines), time.time(), None)
        self._journal.note_batch(entry)
        try:
            batch_id = self._api.submit(entry, b"".join(lines.values()))
        except Fault as fault:
            # Otherwise the batch may exist, and the next run looks for it.
            if not fault.transient and not self._api.find(entry):
                self._budget.settle(held, 0)
                self._forget(entry, None)
            raise
        self._journal.note_batch(replace(entry, id=batch_id))
        self._open[batch_id] = entry, held

    def _collect(self, batch: Batch) -> None:
        """Keep an ended batch's replies, and queue again what it failed or left undone."""
        replies, faults, whole = self._read(batch)
        entry, held = self._open.pop(batch.id)
        self._journal.add(replies.values())
        left = [key for key in entry.keys if key in self._requests and key not in replies]
        if held is not None:
            doubtful = [key for key in left if (faults[key].may_be_billed if key in faults else not whole)]
            self._budget.settle(
                held, sum(reply.usd for reply in replies.values()) + sum(map(self._worst, doubtful))
            )
            self._budget.save()
        self._forget(entry, batch)

        if batch.status == "cancelled":
            raise OnceError(
                f"Batch {batch.id} was cancelled. Its replies are kept; run again to submit the rest."
            )
        for key in sorted(replies.keys() & self._requests.keys()):
            self._budget.observe(self._requests[key], replies[key])
        for reply in sorted(replies.values(), key=lambda reply: reply.finish == "length"):
            self._faults.note_reply(reply)
        self._queue_full = False
        if batch.status == "failed":
            self._make_room(batch, len(entry.keys))
        elif not (batch.status == "expired" and replies):
            self._tries.update(left)
        for key in left:
            self._try_again(key, faults.get(key) or Fault(None, "", f"batch {batch.id} gave no result"))

    def _read(self, batch: Batch) -> tuple[dict[str, Reply], dict[str, Fault], bool]:
        """An ended batch's replies and faults by key, and whether all of its result files were there."""
        replies = {}
        faults = {}
        whole = True
        for file_id in filter(None, (batch.output_file_id, batch.error_file_id)):
            if (lines := self._api.results(file_id)) is None:
                logger.warning("The results of batch %s were deleted, so its rows are asked again.", batch.id)
                whole = False
            for line in lines or []:
                try:
                    replies[line["custom_id"]] = self._read_line(line)
                except Fault as fault:
                    faults[line["custom_id"]] = fault
        return replies, faults, whole

    def _read_line(self, line: dict[str, Any]) -> Reply:
        key = line["custom_id"]
        if not (response := line.get("response")):  # the batch ended before this request's turn
            raise replace(Fault.read(None, line.get("error")), connected=False)
        if response.get("status_code") != 200:
            error = line.get("error") or (response.get("body") or {}).get("error")
            raise Fault.read(response.get("status_code"), error)
        # An earlier run's batch may hold other rows too. Any body will do for the bounds on their tokens.
        body = self._requests.get(key) or next(iter(self._requests.values()))
        return read_reply(key, body, response.get("body"), self._budget.price, batch=True)

    def _try_again(self, key: str, fault: Fault) -> None:
        curable = fault.transient or self._limit_name.adapt(self._requests[key], fault)
        if curable and self._tries[key] < TRIES:
            self._waiting.appendleft(key)
        else:
            self._faults.give_up_row(fault)

    def _forget(self, entry: OpenBatch, batch: Batch | None) -> None:
        self._api.delete_files(entry, batch)
        self._journal.forget_batch(entry)

    def _make_room(self, batch: Batch, size: int) -> None:
        """A batch that passed the account's cap on enqueued tokens waits for the others, or is halved."""
        errors = batch.errors.data if batch.errors and batch.errors.data else []
        fault = Fault.read(400, errors[0].to_dict() if errors else f"batch {batch.id} failed")
        if "token_limit_exceeded" not in fault.code or (size == 1 and not self._open):
            raise fault
        if self._open:
            self._queue_full = True
        else:
            self._size = size // 2
            self._partial_batches = 0  # the refused batch took no day
