"""Tell whoever listens, such as a tracker or a search, about each finished epoch."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

# Takes `phase`, `seed` and `epoch`, and that epoch's figures. An exception that it raises ends the training.
Listener = Callable[[dict[str, Any]], object]
AMONG_DRAWN = "_among_drawn_negatives"  # ends the name of a log's figure that is not over the catalogue

_listeners: ContextVar[tuple[Listener, ...]] = ContextVar("listeners", default=())


@contextmanager
def listening(listener: Listener) -> Iterator[None]:
    """Call `listener` after each epoch of any training inside this block."""
    token = _listeners.set((*_listeners.get(), listener))
    try:
        yield
    finally:
        _listeners.reset(token)


def announce(epoch: Mapping[str, Any]) -> None:
    for listener in _listeners.get():
        listener(dict(epoch))
