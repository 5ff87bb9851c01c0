"""A stage that several ranks run at once has one resume point and one output. The first rank owns both."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

from once import ranks
from once.disk import publish
from once.home import resume_folder, resume_point
from once.layout import output


@contextmanager
def resumable_output(stage: str, key: str) -> Iterator[Path]:
    """A folder that survives a crash. On success its files, less the hidden ones, are the stage's output."""
    first = ranks.rank() == 0
    with resume_point(key) if first else nullcontext(resume_folder(key)) as work:
        ranks.wait()
        yield work
        ranks.wait()
        if first:
            with output(stage) as folder:
                publish(work, folder)
