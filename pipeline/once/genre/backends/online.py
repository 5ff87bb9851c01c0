"""The `openai` back end, one request at a time and as many at once as the endpoint allows."""

import asyncio
import contextlib
import sys
import time
from collections import deque
from collections.abc import Mapping

import openai
from tenacity import AsyncRetrying, RetryCallState, retry_if_exception

from once.config.llm import OpenAILLM
from once.errors import OnceError
from once.genre.backends.endpoint import LimitName, client_options, read_reply
from once.genre.backends.faults import RETRIES, Fault, RowFaults, is_transient, wait_as_asked
from once.genre.budget import Budget
from once.genre.journal.database import Journal
from once.genre.questions import Payload, Reply
from once.runtime.environment import CONCURRENCY
from once.runtime.progress import progress

PATIENCE = 600.0  # seconds of nothing but rate limits, after which the run stops
LOST_IN_A_ROW = 3  # rows whose retries ran out, after which the endpoint is taken to be down


class ConcurrencyWindow:
    """How many requests may be open. As in TCP, it doubles until the first rate limit, then hovers there."""

    def __init__(self, most: float) -> None:
        self.size = min(8.0, most)
        self._most = most
        self._narrowed = 0.0  # when it last was

    def widen(self) -> None:
        self.size = min(self.size + (0.05 if self._narrowed else 1), self._most)

    def narrow(self, sent: float) -> None:
        """Requests that were sent before the last narrowing say nothing new."""
        if sent > self._narrowed:
            self.size = max(1.0, self.size * (0.95 if self._narrowed else 0.8))
            self._narrowed = time.monotonic()


class OnlineBackend:
    """Sends chat completions concurrently, under the cap, and puts their replies in the journal.

    Requests go one by one until a reply has shown that the settings work and what the server bills.
    """

    def __init__(
        self, llm: OpenAILLM, journal: Journal, budget: Budget, faults: RowFaults, label: str
    ) -> None:
        self._llm = llm
        self._journal = journal
        self._budget = budget
        self._faults = faults
        self._label = label
        self._window = ConcurrencyWindow(_connections(CONCURRENCY.number(32 if llm.self_hosted else 512)))
        self._limit_name = LimitName()
        self._probing = True
        self._last_reply = 0.0  # its time
        self._lost = 0  # rows whose retries ran out since then
        self._received: list[Reply] = []  # not in the journal yet

    def __call__(self, requests: Mapping[str, Payload]) -> None:
        # In the order of their keys, which are hashes, so that rows with a like fault do not come together.
        self._waiting = deque(sorted(requests.items()))
        try:
            asyncio.run(self._run())
        finally:
            self._save()

    async def _run(self) -> None:
        """After a fault that ends the run, requests in flight still finish: they are paid for."""
        finished: asyncio.Queue[asyncio.Task[None]] = asyncio.Queue()
        running: set[asyncio.Task[None]] = set()
        failure = None
        self._stopping = asyncio.Event()
        options = client_options(self._llm)
        async with openai.AsyncOpenAI(**options, http_client=openai.DefaultAioHttpClient()) as self._client:
            with progress(self._label, len(self._waiting), "requests") as bar:
                while running or (self._waiting and not failure):
                    while not failure and (task := self._start_next(len(running))):
                        task.add_done_callback(finished.put_nowait)
                        running.add(task)
                    if not running:
                        raise self._budget.exhausted()
                    try:
                        self._save()  # the new tasks send nothing before the next `await`
                    except BaseException:  # such as a full disk: no reply could be kept, so ask for none
                        for task in running:
                            task.cancel()
                        raise
                    done = [await finished.get()]
                    done += [finished.get_nowait() for _ in range(finished.qsize())]
                    running.difference_update(done)
                    bar.update(len(done))
                    if errors := [error for task in done if (error := task.exception())]:
                        failure = failure or errors[0]
                        self._stopping.set()
        if failure:
            raise failure

    def _start_next(self, running: int) -> asyncio.Task[None] | None:
        if not self._waiting or running >= (1 if self._probing else int(self._window.size)):
            return None
        worst = self._budget.worst(self._waiting[0][1], batch=False)
        if not self._budget.hold(worst):
            return None
        return asyncio.create_task(self._answer(*self._waiting.popleft(), worst))

    def _save(self) -> None:
        """Commit all new replies at once, so that a slow disk does not limit the rate of requests."""
        self._journal.add(self._received)
        self._received.clear()
        self._budget.save()

    async def _answer(self, key: str, body: Payload, held: float) -> None:
        """If this is cancelled, what it holds stays on the ledger: the request may have been billed."""
        try:
            reply = await self._retry(key, body, held)
        except OnceError:
            self._budget.settle(held, 0)
            raise
        except Fault as fault:
            self._budget.settle(held, 0)
            self._give_up(fault)
            return
        self._received.append(reply)
        self._budget.settle(held, reply.usd)
        self._budget.observe(body, reply)
        self._faults.note_reply(reply)
        self._probing = self._probing and not self._faults.answered

    def _give_up(self, fault: Fault) -> None:
        if fault.transient:
            self._probing = False
            self._lost += 1
            at_stake = self._lost + len(self._waiting)
            down = self._lost >= LOST_IN_A_ROW and self._waiting and at_stake > self._faults.allowed
            if down or fault.status == 429 or not fault.connected:
                raise fault.explain(self._llm) from None
        self._faults.give_up_row(fault)

    async def _retry(self, key: str, body: Payload, worst: float) -> Reply:
        started = time.monotonic()
        failures = 0

        def stop(state: RetryCallState) -> bool:
            nonlocal failures
            fault = state.outcome.exception() if state.outcome else None
            if isinstance(fault, Fault) and fault.status != 429:
                failures += 1
            deadline = max(started, self._last_reply) + PATIENCE
            return failures > RETRIES or time.monotonic() + state.upcoming_sleep > deadline

        retrying = AsyncRetrying(
            retry=retry_if_exception(is_transient),
            wait=wait_as_asked,
            stop=stop,
            sleep=self._sleep,
            reraise=True,
        )
        return await retrying(self._send, key, body, worst)

    async def _send(self, key: str, body: Payload, worst: float) -> Reply:
        sent = time.monotonic()
        swapped = self._limit_name.swapped
        try:
            completion = await self._post(self._limit_name.apply(body))
            reply = read_reply(key, body, completion, self._budget.price, batch=False)
        except Fault as fault:
            if not swapped and self._limit_name.adapt(body, fault):
                return await self._send(key, body, worst)
            if fault.status == 429:
                self._window.narrow(sent)
            if fault.may_be_billed and worst:
                # What was held for this try counts as spent, and another try needs room of its own.
                self._budget.settle(0, worst)
                if fault.transient and self._budget.committed > self._budget.cap:
                    raise self._budget.exhausted() from None
                self._budget.save()
            raise
        self._last_reply = time.monotonic()
        self._lost = 0
        self._window.widen()
        return reply

    async def _post(self, body: Payload) -> object:
        try:
            # `post` skips the SDK's walk over its typed parameters, which costs more than the request.
            return await self._client.post("/chat/completions", body=body, cast_to=object)
        except openai.APIError as error:
            raise Fault.of(error) from None
        except ValueError as error:
            raise Fault(None, "", f"the response is not whole JSON: {error}") from None

    async def _sleep(self, seconds: float) -> None:
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._stopping.wait(), seconds)
            raise OnceError("Another request has ended the run.")


def _connections(wanted: float) -> float:
    """As many of `wanted` as fit in half of the open-file limit, which is first raised as far as allowed."""
    if sys.platform == "win32":
        return wanted
    import resource

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    needed = 2 * int(wanted)
    if soft == resource.RLIM_INFINITY or soft >= needed:
        return wanted
    with contextlib.suppress(ValueError, OSError):  # macOS has a ceiling of its own, below the hard limit
        raised = needed if hard == resource.RLIM_INFINITY else min(needed, hard)
        resource.setrlimit(resource.RLIMIT_NOFILE, (raised, hard))
        soft = raised
    return soft // 2
