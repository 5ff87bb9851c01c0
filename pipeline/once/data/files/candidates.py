"""A file of items to rank: an items table, or a `.txt` file with a title on each line."""

from collections.abc import Sequence
from pathlib import Path

from once.data.files.columns import USUAL, known_names
from once.data.files.lines import TextFile
from once.data.files.tabular import open_table, plain_name
from once.errors import OnceError


def read_candidates(path: Path, fields: Sequence[str]) -> list[dict[str, str]]:
    """Each item's `item_id`, `title` and other `fields`, as far as the file has them."""
    if path.suffix.lower() == ".txt":
        return [{"title": line.strip()} for _, line in TextFile(path).lines() if line.strip()]
    table = open_table(path, known_names({}))
    names, columns = {plain_name(name): name for name in reversed(table.header)}, {}
    for field in ("id", "title", *fields):
        if found := [names[name] for name in USUAL.get(field, [plain_name(field)]) if name in names]:
            columns["item_id" if field == "id" else field] = found[0]
    if not {"item_id", "title"} & set(columns):
        raise OnceError(
            f"{path} has no title or item_id column. Its columns are: {', '.join(table.header)[:200]}. "
            "Give it a header, or call it .txt if it is a list of titles."
        )
    return table.read(columns).drop("line").to_dicts()
