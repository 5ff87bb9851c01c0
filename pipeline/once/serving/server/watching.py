"""The model that is being served, which follows the export at a path."""

import gc
import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from once.errors import OnceError
from once.serving.export import read_export
from once.serving.export_format import MANIFEST
from once.serving.model import Model
from once.storage.disk import read_json
from once.storage.folders import current
from once.storage.hashing import file_digest

logger = logging.getLogger(__name__)

POLL_SECONDS = 0.5
FileStates = frozenset[tuple[Path, int, int, int]]


@dataclass(frozen=True)
class LoadedModel:
    """A model that is ready to answer and no longer needs its folder."""

    model: Model
    name: str
    loaded_at: datetime
    item_ids: frozenset[str]


class ExportWatcher:
    """Holds the last export at `path` that loaded. `path` is a folder or a symbolic link to one."""

    def __init__(self, path: Path, *, trusted: bool = False) -> None:
        self._path = path.absolute()
        self._trusted = trusted
        self._tried = self._seen = _file_states(self._path)
        self.current = self._load(self._tried)
        self.stale = False  # whether the files at the path failed to load

    def poll(self) -> None:
        """Load the files at the path, if they are new and have not changed since the last call."""
        before = self._seen
        self._seen = _file_states(self._path)
        if self._seen == self._tried or self._seen != before:
            return
        self._tried = self._seen
        try:
            self.current = self._load(self._tried)
        except Exception as error:  # whatever is wrong with the new export, the old one goes on serving
            if _file_states(self._path) != self._tried:
                return  # replaced again meanwhile, so a later call takes it up
            self.stale = True
            logger.warning("Still serving %s, since the new export failed: %s", self.current.name, error)
        else:
            self.stale = False
            logger.info("Now serving %s, from %s.", self.current.name, self._path.resolve())

    @contextmanager
    def polling(self) -> Iterator[None]:
        """Poll in a thread, so that a new export loads while the old one answers."""
        stopped = threading.Event()

        def keep_polling() -> None:
            collected = self.current.loaded_at
            while not stopped.wait(POLL_SECONDS):
                if self.current.loaded_at != collected:  # by now, the old model's last batch is done
                    collected = self.current.loaded_at
                    _collect_and_freeze()
                self.poll()

        _collect_and_freeze()
        thread = threading.Thread(target=keep_polling, name="once-watcher")
        thread.start()
        try:
            yield
        finally:
            stopped.set()
            thread.join()

    def _load(self, files: FileStates) -> LoadedModel:
        folder = self._path.resolve()
        model = Model(read_export(folder, trusted=self._trusted))
        model.warm_up()
        model.recommend(history=model.item_ids[:1])
        name = file_digest(current(folder) / MANIFEST)[:12]
        if _file_states(self._path) != files:  # a file may have changed after its hash was checked
            raise OnceError(f"{self._path} changed while it was being loaded.")
        return LoadedModel(model, name, datetime.now(UTC), frozenset(model.item_ids))


def _collect_and_freeze() -> None:
    """Free any old model, and spare later collections the rest: walking it would stop every request."""
    gc.unfreeze()
    gc.collect()
    gc.freeze()


def _file_states(path: Path) -> FileStates:
    """Enough about each file of the export to tell that it was replaced or written to.

    Other files in its folder, such as a log, do not count.
    """
    states = set()
    with suppress(OSError, RuntimeError):  # the latter for a loop of links
        folder = current(path.resolve())
        names = [MANIFEST]
        with suppress(OnceError, KeyError, TypeError):
            names += read_json(folder / MANIFEST)["files"]
        for file in filter(
            Path.is_file, [*(folder / str(name) for name in names), *folder.glob("base/**/*")]
        ):
            stat = file.stat()
            states.add((file, stat.st_ino, stat.st_size, stat.st_mtime_ns))
    return frozenset(states)
