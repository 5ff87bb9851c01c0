"""The suffixes of table files. `plan` imports this, so it loads no polars."""

from pathlib import Path

from once.errors import OnceError

PARQUET = (".parquet", ".parq", ".pq")
JSON = (".jsonl", ".ndjson", ".json")
WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
DELIMITED = (".csv", ".tsv", ".txt", ".dat", ".data", ".item", ".inter")


def suffix(path: Path) -> str:
    """A file's suffix in lower case, less any `.gz`."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def parquet_parts(path: Path) -> list[Path]:
    """A file itself, or a folder's Parquet files in order, less the markers that Spark leaves there."""
    if not path.is_dir():
        return [path]
    parts = [
        part
        for part in sorted(path.rglob("*"))
        if part.is_file()
        and suffix(part) in PARQUET
        and not any(name.startswith((".", "_")) for name in part.relative_to(path).parts)
    ]
    if not parts:
        raise OnceError(f"{path} is a folder with no Parquet file in it.")
    return parts
