"""Numbers that belong to the machine. They are environment variables, so they invalidate no stage."""

import math
import os

from once.errors import OnceError


def setting(name: str, default: float, *, least: float = 1) -> float:
    if not (text := os.environ.get(name, "").strip()):
        return default
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not least <= value < math.inf:
        raise OnceError(f"{name}={text} is not a number of {least:g} or more.")
    return value
