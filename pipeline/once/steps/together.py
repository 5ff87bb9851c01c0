"""A stage that several ranks run at once has one resume point and one output. The first rank owns both."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

from once.runtime import distributed
from once.storage.disk import publish
from once.storage.home import resume_folder, resume_point
from once.workspace.paths import Workspace


@contextmanager
def resumable_output(workspace: Workspace, stage: str, key: str) -> Iterator[Path]:
    """A folder that survives a crash. On success its files, less the hidden ones, are the stage's output."""
    first = distributed.rank() == 0
    with resume_point(key) if first else nullcontext(resume_folder(key)) as work:
        distributed.wait()
        yield work
        distributed.wait()
        if first:
            with workspace.output(stage) as folder:
                publish(work, folder)
