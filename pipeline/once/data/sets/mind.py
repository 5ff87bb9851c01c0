"""`dataset: mind` and `mind-large`: the Microsoft News Dataset, or any data in its layout."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from once.config.base import Text
from once.config.datasets import Dataset
from once.data import release_files
from once.data.files.download import HubFile, Located, Remote, is_url
from once.data.schema import TABLE_1
from once.data.sets.folders import folder_entries, listing
from once.errors import OnceError
from once.storage.locations import locate

if TYPE_CHECKING:
    from once.data.tables import Notes, Tables

MIND_MIRROR = ("Recommenders/MIND", "2115068f457b577f93a268fffe22373e45727d89")
MIND_GATED = ("yjw1029/MIND", "main")  # the only one with the large test split
MIND_TERMS = "MIND is under the Microsoft Research License Terms: non-commercial research, no redistribution."
MIND_REMEDY = (
    "Accept the terms on its hub page and run `hf auth login`, or get the zips through msnews.github.io "
    "and set source to their folder."
)
MIND_SPLITS = {"train": ["train"], "dev": ["dev", "valid", "validation"], "test": ["test"]}


class Mind(Dataset):
    """MIND's impressions, with the splits and histories that its files state."""

    locations = ("source", "release")

    size: Literal["small", "large"]
    download_test: bool = False
    release: Text | None

    def files(self) -> Located:
        files: dict[str, Path | Remote | HubFile] = {}
        if self.source and not is_url(self.source):
            files |= mind_folder(locate(self.source), self.size)
        else:
            for split in ["train", "dev", "test"] if self.download_test else ["train", "dev"]:
                files |= dict.fromkeys((f"{split}/news.tsv", f"{split}/behaviors.tsv"), self._archive(split))
        if self.protocol == "paper":
            files = {role: file for role, file in files.items() if not role.startswith("test/")}
            files["order"] = release_files.mind_order(self.release, self.source)
        return files

    def read(self, paths: Mapping[str, Path]) -> "tuple[Tables, Notes]":
        from once.data.sets.mind_reader import read_mind

        return read_mind(paths)

    def published_statistics(self) -> dict[str, float]:
        return TABLE_1["mind"] if (self.size, self.domain) == ("small", "news") else {}

    def has_paper_protocol(self) -> bool:
        return self.size == "small"

    def _archive(self, split: str) -> Remote | HubFile:
        name = f"MIND{self.size}_{split}.zip"
        if self.source:
            return Remote(f"{self.source.rstrip('/')}/{name}", MIND_TERMS, MIND_REMEDY)
        repository, revision = MIND_GATED if split == "test" else MIND_MIRROR
        return HubFile(repository, revision, name, MIND_TERMS, MIND_REMEDY)


def mind_folder(source: Path, size: str = "small") -> dict[str, Path]:
    """By role: `train/news.tsv` and so on. A split's zip stands for both of its files."""
    entries = {path.name.lower(): path for path in folder_entries(str(source))}
    files: dict[str, Path] = {}
    for split, spellings in MIND_SPLITS.items():
        names = [
            f"{prefix}{name}{suffix}"
            for suffix in ("", ".zip")
            for prefix in (f"mind{size}_", "")
            for name in spellings
        ]
        found = next((entries[name] for name in names if name in entries), None)
        if found is None and split != "test":
            raise OnceError(
                f"source: {source} has no {split}/, MIND{size}_{split}/ or MIND{size}_{split}.zip. It holds: "
                f"{listing(source)}. (dataset: mind reads MIND-small, and mind-large reads MIND-large.)"
            )
        if found:
            files |= {f"{split}/{name}": _inside(found, name) for name in ("news.tsv", "behaviors.tsv")}
    return files


def _inside(split: Path, name: str) -> Path:
    """A file of a split's folder, or the split's zip."""
    if split.is_file():
        return split
    for pattern in (name, f"{name}.gz", f"*/{name}"):
        for path in split.glob(pattern):
            return path
    raise OnceError(f"source: {split} has no {name}.")
