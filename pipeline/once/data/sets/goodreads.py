"""`dataset: goodreads`: the paper's benchmark, built from the UCSD Goodreads dump."""

from collections.abc import Mapping
from fnmatch import fnmatch
from pathlib import Path
from typing import TYPE_CHECKING

from once.config.base import Count, Natural, Text
from once.config.datasets import Dataset
from once.data import release_files
from once.data.files.download import Located, Remote, is_url
from once.data.schema import TABLE_1
from once.data.sets.folders import folder_entries, listing
from once.errors import OnceError
from once.storage.locations import locate

if TYPE_CHECKING:
    from once.data.tables import Notes, Tables

GOODREADS = "https://mcauleylab.ucsd.edu/public_datasets/gdrive/goodreads"
GOODREADS_TERMS = "The UCSD Goodreads data is for academic use only, and may not be redistributed."
GOODREADS_REMEDY = "Get the file from the UCSD Book Graph's site, and set source to its folder."


class Goodreads(Dataset):
    """The Goodreads benchmark, with the histories and splits of the recipe of the paper's authors."""

    locations = ("source", "release")

    genre: Text | None
    users: Count | None
    seed: Natural
    release: Text | None

    def files(self) -> Located:
        if self.source and not is_url(self.source):
            files = self._in_folder(self.source)
        else:
            files = self._at_url(self.source or GOODREADS)
        if self.protocol == "standard":
            return files
        names = release_files.user_files("book") | {"titles": "book.csv"}
        return {"interactions": files["interactions"], **release_files.find(self.release, "book", names)}

    def read(self, paths: Mapping[str, Path]) -> "tuple[Tables, Notes]":
        from once.data.sets.goodreads_recipe import read_goodreads

        return read_goodreads(paths, self)

    def published_statistics(self) -> dict[str, float]:
        return TABLE_1["goodreads"]

    def has_paper_protocol(self) -> bool:
        return True

    @property
    def _interactions(self) -> str:
        return f"goodreads_interactions_{self.genre or 'dedup'}.json"

    def _in_folder(self, source: str) -> Located:
        logs = _named(source, self._interactions)
        if not logs and not self.genre:
            logs = _named(source, "goodreads_interactions*.json")
        if len(logs) != 1:
            raise OnceError(
                f"source: {source} needs {self._interactions}[.gz], or one genre's file, which "
                f"overrides.dataset.genre chooses among many. It holds: {listing(locate(source))}."
            )
        files = {"interactions": logs[0]}
        files |= {f"works {n}": path for n, path in enumerate(_named(source, "goodreads_book_works.json"))}
        files |= {f"books {n}": path for n, path in enumerate(_named(source, "goodreads_books*.json"))}
        if len(files) == 1 and self.protocol == "standard":
            raise OnceError(f"source: {source} has no goodreads_book_works.json or goodreads_books*.json.")
        return files

    def _at_url(self, url: str) -> Located:
        names = {
            "interactions": f"byGenre/{self._interactions}" if self.genre else self._interactions,
            "works 0": "goodreads_book_works.json",
        }
        return {
            role: Remote(f"{url.rstrip('/')}/{name}.gz", GOODREADS_TERMS, GOODREADS_REMEDY)
            for role, name in names.items()
        }


def _named(source: str, pattern: str) -> list[Path]:
    """The folder's files that fit `pattern`, plain or gzipped. Of a file and its gzip, the file."""
    found = [
        path for path in folder_entries(source) if fnmatch(path.name.lower().removesuffix(".gz"), pattern)
    ]
    return [path for path in found if path.with_suffix("") not in found]
