"""Dynamic batching: the requests that arrive while the model is busy are answered in its next call."""

import asyncio
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Generic, TypeVar

import torch

Question = TypeVar("Question")
Answer = TypeVar("Answer")


class Batcher(Generic[Question, Answer]):
    """Calls `answer_all` in `workers` threads, which share out the cores. A lone question never waits."""

    def __init__(
        self, answer_all: Callable[[Sequence[Question]], Sequence[Answer]], *, size: int, workers: int = 1
    ) -> None:
        self._answer_all = answer_all
        self._size = size
        self._waiting: list[tuple[Question, asyncio.Future[Answer]]] = []
        self._workers: list[asyncio.Task[None] | None] = [None] * workers
        cores = max(1, torch.get_num_threads() // workers)
        self._threads = ThreadPoolExecutor(workers, initializer=_use_cores, initargs=(cores,))

    async def ask(self, question: Question) -> Answer:
        future: asyncio.Future[Answer] = asyncio.get_running_loop().create_future()
        self._waiting.append((question, future))
        for number, worker in enumerate(self._workers):
            if worker is None or worker.done():
                self._workers[number] = asyncio.create_task(self._drain())
                break
        return await future

    async def _drain(self) -> None:
        while batch := self._waiting[: self._size]:
            del self._waiting[: self._size]
            await self._answer(batch)

    async def _answer(self, batch: Sequence[tuple[Question, asyncio.Future[Answer]]]) -> None:
        questions = [question for question, _ in batch]
        try:
            answers = await asyncio.wrap_future(self._threads.submit(self._answer_all, questions))
        except Exception as error:
            if len(batch) > 1:  # so that only the question which causes it fails
                for entry in batch:
                    await self._answer([entry])
            elif not (future := batch[0][1]).cancelled():
                future.set_exception(error)
            return
        for (_, future), answer in zip(batch, answers, strict=True):
            if not future.cancelled():
                future.set_result(answer)


def _use_cores(count: int) -> None:
    torch.get_num_threads()  # a thread's first call resets its count to the process's
    torch.set_num_threads(count)
