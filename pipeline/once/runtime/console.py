"""What a command or a stage shows in the terminal: the `once` logger's messages, and errors."""

import io
import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from once.errors import OnceError
from once.runtime.environment import is_first_rank

logger = logging.getLogger("once")


class _Terminal(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        stream = sys.stdout if record.levelno < logging.WARNING else sys.stderr
        stream.write(f"{record.getMessage()}\n")
        stream.flush()


def _is_refusal(error: Exception) -> bool:
    """Such as a full disk, which SQLite and the libraries in Rust report in exceptions of their own."""
    from_sqlite = getattr(error, "sqlite_errorname", "").startswith(("SQLITE_FULL", "SQLITE_IOERR"))
    return isinstance(error, OSError) or from_sqlite or "(os error " in str(error)


@contextmanager
def console() -> Iterator[None]:
    """Show the `once` logger: information on stdout (of several ranks, the first's) and warnings on stderr.

    A user's mistake or a system's refusal ends the program with one message and no traceback.
    """
    if isinstance(sys.stdout, io.TextIOWrapper):  # whose encoding may lack a title's letters
        sys.stdout.reconfigure(errors="backslashreplace")
    handler = _Terminal()
    logger.addHandler(handler)
    logger.setLevel(logging.INFO if is_first_rank() else logging.WARNING)
    try:
        yield
    except Exception as error:
        if not (isinstance(error, OnceError) or _is_refusal(error)):
            raise
        sys.exit(f"once: {error}")
    except KeyboardInterrupt:
        logger.warning("once: interrupted. Run the same command to go on.")
        sys.exit(130)
    finally:
        logger.removeHandler(handler)
