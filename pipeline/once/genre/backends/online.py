"""The `openai` back end, one request at a time and as many at once as the endpoint allows."""

import asyncio
import contextlib
import time
from collections import deque
from collections.abc import Mapping

import aiohttp
import openai
from tenacity import AsyncRetrying, RetryCallState, retry_if_exception

from once.config.llm import OpenAILLM
from once.errors import OnceError
from once.genre.backends.endpoint import RETRIES, Fault, client_options, is_passing, read_reply, wait_as_asked
from once.genre.budget import Budget
from once.genre.journal.database import Journal
from once.genre.questions import Payload, Reply
from once.runtime.environment import setting
from once.runtime.progress import progress

PATIENCE = 600.0  # seconds of nothing but rate limits, after which the run stops
LOST_IN_A_ROW = 3


class Window:
    """How many requests may be open. As in TCP, it doubles until the first rate limit, then hovers there."""

    def __init__(self, most: float) -> None:
        self.size, self.most, self._shrunk = min(8.0, most), most, 0.0

    def widen(self) -> None:
        self.size = min(self.size + (0.05 if self._shrunk else 1), self.most)

    def narrow(self, sent: float) -> None:
        """Requests that were sent before the last narrowing say nothing new."""
        if sent > self._shrunk:
            self.size, self._shrunk = max(1.0, self.size * (0.95 if self._shrunk else 0.8)), time.monotonic()


class Online:
    def __init__(self, llm: OpenAILLM, journal: Journal, budget: Budget, label: str) -> None:
        self.llm, self.journal, self.budget, self.label = llm, journal, budget, label
        self.window = Window(setting("ONCE_CONCURRENCY", 32 if llm.self_hosted else 512))
        self._answered = 0.0  # when the last reply came
        self._lost = 0  # rows given up on since then

    def __call__(self, requests: Mapping[str, Payload]) -> None:
        self._waiting = deque(requests.items())
        asyncio.run(self._run(self._waiting))

    async def _run(self, waiting: deque[tuple[str, Payload]]) -> None:
        """After a fault that ends the run, requests in flight still finish: they are paid for."""
        finished: asyncio.Queue[asyncio.Task[None]] = asyncio.Queue()
        running: set[asyncio.Task[None]] = set()
        failure, self._stopping = None, asyncio.Event()
        options = client_options(self.llm)
        async with openai.AsyncOpenAI(**options, http_client=openai.DefaultAioHttpClient()) as self._client:
            with progress(self.label, len(waiting), "requests") as bar:
                while running or (waiting and not failure):
                    while waiting and not failure and len(running) < int(self.window.size):
                        if not self.budget.hold(worst := self.budget.worst(waiting[0][1], batch=False)):
                            break
                        task = asyncio.create_task(self._answer(*waiting.popleft(), worst))
                        task.add_done_callback(finished.put_nowait)
                        running.add(task)
                    if not running:
                        raise self.budget.exhausted()
                    running.remove(task := await finished.get())
                    if error := task.exception():
                        failure = failure or error
                        self._stopping.set()
                    bar.update()
        if failure:
            raise failure

    async def _answer(self, key: str, body: Payload, held: float) -> None:
        reply = None
        try:
            reply = await self._retry(key, body, held)
        except openai.APIError as error:
            fault = Fault.of(error)
            self._lost = 0 if fault.of_one_row else self._lost + 1
            down = (
                fault.status == 429
                or _never_connected(error)
                or (self._waiting and self._lost >= LOST_IN_A_ROW)
            )
            if not fault.of_one_row and (down or not fault.passing):
                raise fault.explain(self.llm) from None
            fault.warn()
        finally:
            self.budget.settle(held, reply.usd if reply else 0)
        if reply:
            self.journal.add([reply])

    async def _retry(self, key: str, body: Payload, worst: float) -> Reply:
        started, faults = time.monotonic(), 0

        def give_up(state: RetryCallState) -> bool:
            nonlocal faults
            faults += not (state.outcome and isinstance(state.outcome.exception(), openai.RateLimitError))
            return (
                faults > RETRIES
                or time.monotonic() + state.upcoming_sleep > max(started, self._answered) + PATIENCE
            )

        retrying = AsyncRetrying(
            retry=retry_if_exception(is_passing),
            wait=wait_as_asked,
            stop=give_up,
            sleep=self._sleep,
            reraise=True,
        )
        return await retrying(self._send, key, body, worst)

    async def _send(self, key: str, body: Payload, worst: float) -> Reply:
        sent = time.monotonic()
        try:
            # `post` skips the SDK's walk over its typed parameters, which costs more than the request.
            completion = await self._client.post("/chat/completions", body=body, cast_to=object)
        except openai.RateLimitError:
            self.window.narrow(sent)
            raise
        except openai.APIConnectionError as error:
            if _never_connected(error):
                raise
            # The reply was lost, but may have been billed. A second try needs room of its own.
            self.budget.settle(0, worst)
            if self.budget.spent + self.budget.held > self.budget.cap and worst:
                raise self.budget.exhausted() from None
            raise
        self._answered, self._lost = time.monotonic(), 0
        self.window.widen()
        return read_reply(key, body, completion, self.budget.price, batch=False)

    async def _sleep(self, seconds: float) -> None:
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._stopping.wait(), seconds)
            raise OnceError("Another request has ended the run.")


def _never_connected(error: BaseException | None) -> bool:
    while error and not isinstance(error, aiohttp.ClientConnectorError | aiohttp.ConnectionTimeoutError):
        error = error.__cause__
    return error is not None
