"""Dynamic batching: the requests that arrive while the model is busy are answered in its next call."""

import asyncio
from collections.abc import Callable, Sequence
from typing import Generic, TypeVar

Question = TypeVar("Question")
Answer = TypeVar("Answer")


class Batcher(Generic[Question, Answer]):
    """Calls `answer_all` in up to `workers` threads at a time. A lone question waits for no other."""

    def __init__(
        self, answer_all: Callable[[Sequence[Question]], Sequence[Answer]], *, size: int, workers: int = 1
    ) -> None:
        self._answer_all = answer_all
        self._size = size
        self._waiting: list[tuple[Question, asyncio.Future[Answer]]] = []
        self._workers: list[asyncio.Task[None] | None] = [None] * workers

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
        try:
            answers = await asyncio.to_thread(self._answer_all, [question for question, _ in batch])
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
