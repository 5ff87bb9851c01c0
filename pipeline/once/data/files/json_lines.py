"""Files of JSON objects: one on each line, all in one array, or written as Python literals."""

import ast
import io
import json
import warnings
from collections.abc import Collection
from dataclasses import replace
from typing import Any

import polars as pl

from once.data.files.lines import TextFile
from once.data.files.table import Table, distinct_names
from once.errors import OnceError

HEAD_CHARACTERS = 1 << 22  # a key that no object this near the top has is not seen


def open_json(file: TextFile) -> Table:
    """A file of objects as a table of text. Lists and inner objects stay JSON."""
    _, top = next(file.blocks(HEAD_CHARACTERS), (1, b""))
    if not top.strip():
        raise OnceError(f"{file} is empty.")
    if top.lstrip().startswith(b"["):
        return _open_array(replace(file, unit="object"))
    lines = _numbered(1, top)
    keys = _keys([_object(file, number, text) for number, text in lines.iter_rows()])

    def load(names: list[str], _: Collection[str]) -> pl.DataFrame:
        wanted = {name: keys[name] for name in names}
        return pl.concat(_parse(file, _numbered(first, block), wanted) for first, block in file.blocks())

    return Table(file, _parse(file, lines, keys).drop("line"), load)


def parse_literal(text: str) -> Any:
    """The value that a text spells in JSON or as a Python literal, which runs no code. None if neither."""
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        try:
            with warnings.catch_warnings(action="ignore"):  # of backslashes that escape nothing
                return ast.literal_eval(text.strip())
        except (ValueError, TypeError, SyntaxError, MemoryError, RecursionError):
            return None


def _open_array(file: TextFile) -> Table:
    objects = parse_literal(b"".join(block for _, block in file.blocks()).decode())
    if not objects or not isinstance(objects, list) or not all(isinstance(row, dict) for row in objects):
        raise OnceError(f"{file} is neither one JSON array of objects, nor one object on each line.")
    lines = pl.DataFrame({"text": [_json(row) for row in objects]}).with_row_index("line", 1)
    rows = _parse(file, lines, _keys(objects))
    return Table(file, rows.drop("line"), lambda names, _: rows.select("line", *names))


def _keys(objects: list[dict[str, Any]]) -> dict[str, str]:
    """Each column's name, with its key."""
    keys = list(dict.fromkeys(str(key) for row in objects for key in row))
    return dict(zip(distinct_names(keys), keys, strict=True))


def _numbered(first: int, block: bytes) -> pl.DataFrame:
    lines = pl.Series("text", [block.decode()]).str.split("\n").explode().to_frame()
    return lines.with_row_index("line", first).filter(pl.col("text").str.contains(r"\S"))


def _parse(file: TextFile, lines: pl.DataFrame, keys: dict[str, str]) -> pl.DataFrame:
    def read(texts: pl.Series) -> pl.DataFrame:
        content = io.BytesIO(texts.str.join("\n").cast(pl.Binary).item())
        rows = pl.read_ndjson(content, schema=dict.fromkeys(keys.values(), pl.String))
        return pl.DataFrame({"line": lines["line"], **{name: rows[key] for name, key in keys.items()}})

    try:
        return read(lines["text"])
    except pl.exceptions.PolarsError:  # Python literals, NaN, or a broken line, which this names
        objects = (_object(file, number, text) for number, text in lines.iter_rows())
        return read(pl.Series([_json(row, keys.values()) for row in objects], dtype=pl.String))


def _object(file: TextFile, line: int, text: str) -> dict[str, Any]:
    value = parse_literal(text)
    if not isinstance(value, dict):
        raise file.error(line, "it is not one JSON object")
    return value


def _json(row: dict[str, Any], keys: Collection[str] | None = None) -> str:
    """An object as JSON that polars accepts, which has null for NaN."""
    kept = {str(key): value for key, value in row.items() if keys is None or key in keys}
    return json.dumps(json.loads(json.dumps(kept, default=str), parse_constant=lambda _: None))
