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
        interactions = f"goodreads_interactions_{self.genre or 'dedup'}.json"
        files: dict[str, Path | Remote]
        if self.source and not is_url(self.source):
            entries = [
                path
                for path in folder_entries(self.source)
                if path.name.lower().endswith((".json", ".json.gz"))
            ]

            def named(pattern: str) -> list[Path]:
                """Of a file and its gzip, the file."""
                found = [path for path in entries if fnmatch(path.name.lower().removesuffix(".gz"), pattern)]
                return [path for path in found if path.with_suffix("") not in found]

            logs = named(interactions) or ([] if self.genre else named("goodreads_interactions*"))
            if len(logs) != 1:
                raise OnceError(
                    f"source: {self.source} needs {interactions}[.gz], or one genre's file, which "
                    f"overrides.dataset.genre chooses among many. It holds: {listing(locate(self.source))}."
                )
            files = {"interactions": logs[0]}
            files |= {f"works {n}": path for n, path in enumerate(named("goodreads_book_works.json"))}
            files |= {f"books {n}": path for n, path in enumerate(named("goodreads_books*"))}
            if len(files) == 1 and self.protocol == "standard":
                raise OnceError(
                    f"source: {self.source} has no goodreads_book_works.json or goodreads_books*.json."
                )
        else:
            names = {
                "interactions": f"{'byGenre/' if self.genre else ''}{interactions}",
                "works 0": "goodreads_book_works.json",
            }
            base = (self.source or GOODREADS).rstrip("/")
            files = {
                role: Remote(f"{base}/{name}.gz", GOODREADS_TERMS, GOODREADS_REMEDY)
                for role, name in names.items()
            }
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
