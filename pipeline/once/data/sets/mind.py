"""`dataset: mind` and `mind-large`: the Microsoft News Dataset, or any data in its layout."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from once.config.base import Text
from once.config.datasets import Dataset
from once.data import release_files
from once.data.files.download import Located, Remote, is_url
from once.data.schema import TABLE_1
from once.data.sets.folders import folder_entries, listing
from once.errors import OnceError
from once.storage.locations import locate

if TYPE_CHECKING:
    from once.data.tables import Notes, Tables

MIND_MIRROR = "datasets/Recommenders/MIND/resolve/2115068f457b577f93a268fffe22373e45727d89"
MIND_GATED = "datasets/yjw1029/MIND/resolve/main"  # the only one with the large test split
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
        files: dict[str, Path | Remote] = {}
        if self.source and not is_url(self.source):
            files |= mind_folder(locate(self.source), self.size)
        else:
            hub = os.environ.get("HF_ENDPOINT", "https://huggingface.co").rstrip("/")
            for split in ["train", "dev", "test"] if self.download_test else ["train", "dev"]:
                base = self.source or f"{hub}/{MIND_GATED if split == 'test' else MIND_MIRROR}"
                remote = Remote(f"{base.rstrip('/')}/MIND{self.size}_{split}.zip", MIND_TERMS, MIND_REMEDY)
                files |= {f"{split}/news.tsv": remote, f"{split}/behaviors.tsv": remote}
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


def mind_folder(source: Path, size: str = "small") -> dict[str, Path]:
    """By role: `train/news.tsv` and so on. A split's zip stands for both of its files."""
    entries, files = {path.name.lower(): path for path in folder_entries(str(source))}, {}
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
        for name in ("news.tsv", "behaviors.tsv") if found else ():
            assert found
            inside = (
                [found]
                if found.is_file()
                else [path for pattern in (name, f"{name}.gz", f"*/{name}") for path in found.glob(pattern)]
            )
            if not inside:
                raise OnceError(f"source: {found} has no {name}.")
            files[f"{split}/{name}"] = inside[0]
    return files
