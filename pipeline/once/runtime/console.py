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
        # Libraries in Rust report a system's refusal, such as a full disk, in exceptions of their own.
        if not isinstance(error, OnceError | OSError) and "(os error " not in str(error):
            raise
        sys.exit(f"once: {error}")
    except KeyboardInterrupt:
        logger.warning("once: interrupted. Run the same command to go on.")
        sys.exit(130)
    finally:
        logger.removeHandler(handler)
