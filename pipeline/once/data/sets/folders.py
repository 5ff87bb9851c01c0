"""Looking inside the folder that `source` names."""

from pathlib import Path

from once.errors import OnceError
from once.storage.locations import locate


def folder_entries(source: str) -> list[Path]:
    if not locate(source).is_dir():
        raise OnceError(f"source: {source} is not a folder.")
    return sorted(locate(source).iterdir())


def listing(folder: Path) -> str:
    return ", ".join(sorted(path.name for path in folder.iterdir())[:20]) or "nothing"
