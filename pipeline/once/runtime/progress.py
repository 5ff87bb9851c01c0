"""Progress bars with the time left."""

import sys
from typing import NoReturn

from tqdm import tqdm

from once.runtime.environment import is_first_rank


def progress(label: str, total: int, unit: str, done: int = 0) -> "tqdm[NoReturn]":
    """A progress bar, which redraws seldom when stderr is a log. Only the first rank shows one."""
    interval = 0.2 if sys.stderr.isatty() else 15
    return tqdm(
        desc=label,
        total=total,
        initial=done,
        unit=f" {unit}",
        mininterval=interval,
        maxinterval=2 * interval,
        unit_scale=unit == "B",
        smoothing=0.05,
        disable=bool(done >= total) or not is_first_rank(),
    )
