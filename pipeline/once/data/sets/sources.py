"""Where each data set's raw files are. Light enough for `plan`, which hashes them."""

import os
from fnmatch import fnmatch
from pathlib import Path

from once.config.datasets import Dataset, Goodreads, Mind, OwnTables
from once.data import release_files
from once.data.files.download import Located, Remote, is_url
from once.errors import OnceError
from once.storage.locations import locate

SAMPLE_NEWS = Path(__file__).with_name("sample_news.tsv")

MIND_MIRROR = "datasets/Recommenders/MIND/resolve/2115068f457b577f93a268fffe22373e45727d89"
MIND_GATED = "datasets/yjw1029/MIND/resolve/main"  # the only one with the large test split
MIND_TERMS = "MIND is under the Microsoft Research License Terms: non-commercial research, no redistribution."
MIND_REMEDY = (
    "Accept the terms on its hub page and run `hf auth login`, or get the zips through msnews.github.io "
    "and set source to their folder."
)
MIND_SPLITS = {"train": ["train"], "dev": ["dev", "valid", "validation"], "test": ["test"]}

GOODREADS = "https://mcauleylab.ucsd.edu/public_datasets/gdrive/goodreads"
GOODREADS_TERMS = "The UCSD Goodreads data is for academic use only, and may not be redistributed."
GOODREADS_REMEDY = "Get the file from the UCSD Book Graph's site, and set source to its folder."

TABLE_SUFFIXES = (".csv", ".tsv", ".parquet", ".jsonl", ".ndjson")
# The usual names of an items table, each with what it calls an item.
ITEM_TABLES = {
    "items": "item",
    "movies": "movie",
    "books": "book",
    "news": "news",
    "articles": "news",
    "products": "product",
    "games": "game",
    "songs": "song",
    "catalog": "item",
}
INTERACTION_TABLES = ("interactions", "ratings", "clicks", "views", "events", "reviews", "purchases", "log")


def raw_files(dataset: Dataset) -> Located:
    if dataset.reader == "sample":
        return {"news": SAMPLE_NEWS}
    if dataset.reader == "mind":
        return _mind(dataset)
    return _goodreads(dataset) if dataset.reader == "goodreads" else _tables(dataset)


def guess_noun(source: str | None, items: str | None) -> str:
    """What an item is, by the name of the items table."""
    names = [items] if items else [path.name for path in _entries(source)] if source else []
    nouns = [ITEM_TABLES[stem] for name in names if (stem := _stem(name)) in ITEM_TABLES]
    return nouns[0] if nouns else "item"


def mind_folder(source: Path, size: str = "small") -> dict[str, Path]:
    """By role: `train/news.tsv` and so on. A split's zip stands for both of its files."""
    entries, files = {path.name.lower(): path for path in _entries(str(source))}, {}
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
                f"{_listing(source)}. (dataset: mind reads MIND-small, and mind-large reads MIND-large.)"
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


def _mind(dataset: Mind) -> Located:
    files: dict[str, Path | Remote] = {}
    if dataset.source and not is_url(dataset.source):
        files |= mind_folder(locate(dataset.source), dataset.size)
    else:
        hub = os.environ.get("HF_ENDPOINT", "https://huggingface.co").rstrip("/")
        for split in ["train", "dev", "test"] if dataset.download_test else ["train", "dev"]:
            base = dataset.source or f"{hub}/{MIND_GATED if split == 'test' else MIND_MIRROR}"
            remote = Remote(f"{base.rstrip('/')}/MIND{dataset.size}_{split}.zip", MIND_TERMS, MIND_REMEDY)
            files |= {f"{split}/news.tsv": remote, f"{split}/behaviors.tsv": remote}
    if dataset.protocol == "paper":
        files = {role: file for role, file in files.items() if not role.startswith("test/")}
        files["order"] = release_files.mind_order(dataset.release, dataset.source)
    return files


def _goodreads(dataset: Goodreads) -> Located:
    interactions = f"goodreads_interactions_{dataset.genre or 'dedup'}.json"
    files: dict[str, Path | Remote]
    if dataset.source and not is_url(dataset.source):
        entries = [
            path for path in _entries(dataset.source) if path.name.lower().endswith((".json", ".json.gz"))
        ]

        def named(pattern: str) -> list[Path]:
            """Of a file and its gzip, the file."""
            found = [path for path in entries if fnmatch(path.name.lower().removesuffix(".gz"), pattern)]
            return [path for path in found if path.with_suffix("") not in found]

        logs = named(interactions) or ([] if dataset.genre else named("goodreads_interactions*"))
        if len(logs) != 1:
            raise OnceError(
                f"source: {dataset.source} needs {interactions}[.gz], or one genre's file, which "
                f"overrides.dataset.genre chooses among many. It holds: {_listing(locate(dataset.source))}."
            )
        files = {"interactions": logs[0]}
        files |= {f"works {n}": path for n, path in enumerate(named("goodreads_book_works.json"))}
        files |= {f"books {n}": path for n, path in enumerate(named("goodreads_books*"))}
        if len(files) == 1 and dataset.protocol == "standard":
            raise OnceError(
                f"source: {dataset.source} has no goodreads_book_works.json or goodreads_books*.json."
            )
    else:
        names = {
            "interactions": f"{'byGenre/' if dataset.genre else ''}{interactions}",
            "works 0": "goodreads_book_works.json",
        }
        base = (dataset.source or GOODREADS).rstrip("/")
        files = {
            role: Remote(f"{base}/{name}.gz", GOODREADS_TERMS, GOODREADS_REMEDY)
            for role, name in names.items()
        }
    if dataset.protocol == "standard":
        return files
    names = release_files.user_files("book") | {"titles": "book.csv"}
    return {"interactions": files["interactions"], **release_files.find(dataset.release, "book", names)}


def _tables(dataset: OwnTables) -> Located:
    if not dataset.source:
        raise OnceError("params.yaml: dataset: tables needs a source, the folder that holds the two tables.")
    folder, files = locate(dataset.source), {}
    tables = [
        path
        for path in _entries(dataset.source)
        if path.name.lower().removesuffix(".gz").endswith(TABLE_SUFFIXES)
    ]
    for role, usual in (("items", ITEM_TABLES), ("interactions", INTERACTION_TABLES)):
        named = getattr(dataset, role)
        found = [folder / named] if named else [path for path in tables if _stem(path.name) in usual]
        if len(found) != 1 or not found[0].is_file():
            raise OnceError(
                f"source: {folder} needs one {role} table, called {named or ', '.join(usual)}"
                f"{'' if named else ' (' + ', '.join(TABLE_SUFFIXES) + ')'}. It holds: {_listing(folder)}. "
                f"Name the file in overrides.dataset.{role}."
            )
        files[role] = found[0]
    return files


def _stem(name: str) -> str:
    return Path(name).name.lower().partition(".")[0]


def _entries(source: str) -> list[Path]:
    if not locate(source).is_dir():
        raise OnceError(f"source: {source} is not a folder.")
    return sorted(locate(source).iterdir())


def _listing(folder: Path) -> str:
    return ", ".join(sorted(path.name for path in folder.iterdir())[:20]) or "nothing"
