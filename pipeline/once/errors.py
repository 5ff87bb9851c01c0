"""The one exception that users are meant to see."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager


class OnceError(Exception):
    """Something the user can fix. The message gives the bad value and the remedy."""


@contextmanager
def reported() -> Iterator[None]:
    """End the program with one message, and no traceback, on a user's mistake or a system's refusal."""
    try:
        yield
    except Exception as error:
        # Libraries in Rust report a system's refusal, such as a full disk, in exceptions of their own.
        if not isinstance(error, OnceError | OSError) and "(os error " not in str(error):
            raise
        sys.exit(f"once: {error}")
    except KeyboardInterrupt:
        print("once: interrupted. Run the same command to go on.", file=sys.stderr)
        sys.exit(130)
