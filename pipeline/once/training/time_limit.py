"""Stop any training between two steps, once its time is up."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from once.storage.home import AbandonedError

_deadline: ContextVar[float] = ContextVar("deadline", default=math.inf)


class OutOfTimeError(AbandonedError):
    """Training went on past its `time_limit`."""


@contextmanager
def time_limit(seconds: float) -> Iterator[None]:
    token = _deadline.set(time.monotonic() + seconds)
    try:
        yield
    finally:
        _deadline.reset(token)


def require_time() -> None:
    if time.monotonic() > _deadline.get():
        raise OutOfTimeError
