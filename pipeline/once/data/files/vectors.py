"""A file of item vectors: a table, NumPy's .npz, or word2vec's text format."""

import re
from dataclasses import replace
from pathlib import Path
from zipfile import BadZipFile

import numpy as np
import polars as pl

from once.arrays.ragged import Array
from once.data.files.json_lines import parse_literal
from once.data.files.lines import TextFile
from once.data.files.suffixes import suffix
from once.data.files.table import Table, plain_name
from once.data.files.tabular import open_table
from once.data.files.values import as_numbers, as_text, clean_ids
from once.errors import OnceError

IDS = ("itemid", "id", "item", "itemids", "ids", "productid", "movieid", "bookid", "newsid", "asin", "sku")
VECTORS = ("vector", "embedding", "vectors", "embeddings", "values", "itememb")
PICKLED = (".pkl", ".pickle", ".pt", ".pth", ".bin", ".joblib")
NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
UNNAMED = re.compile(r"(column|Unnamed:) \d+")  # such as the index that pandas writes before the ids
FORMS = (
    "Give a table with a column item_id and a column vector, or one column for each dimension; or save "
    "np.savez(file, ids=ids, vectors=vectors)"
)


def read_vectors(path: Path, item_ids: pl.Series) -> Array:
    """`[items, width]` in float32, in the order of `item_ids`. The file's other rows are ignored."""
    ids, vectors = _read(path)
    rows = pl.DataFrame({"id": clean_ids(ids), "vector": vectors})
    rows = rows.filter(pl.col("id").is_in(item_ids.implode())).unique(maintain_order=True)
    if len(missing := item_ids.filter(~item_ids.is_in(rows["id"].implode()))):
        raise OnceError(
            f"{path} has no vector for {len(missing):,} of the {len(item_ids):,} items, such as "
            f"{missing[0]!r}. Its own ids look like {as_text(ids)[0]!r}. Add them, or drop the items."
        )
    if len(twice := rows["id"].filter(rows["id"].is_duplicated())):
        raise OnceError(f"{path} has two different vectors for the item {twice[0]!r}.")
    vectors = item_ids.to_frame("id").join(rows, on="id", how="left", maintain_order="left")["vector"]
    lengths = vectors.list.len().fill_null(0)
    width = int(lengths.mode().to_numpy().max())
    if len(odd := item_ids.filter((lengths != width) | (lengths < 2))):
        wanted = width if width > 1 else "several"
        raise OnceError(f"{path}: the vector of the item {odd[0]!r} is not a list of {wanted} numbers.")
    matrix = vectors.list.to_array(width).to_numpy()
    if len(broken := item_ids.filter(~np.isfinite(matrix).all(axis=1))):
        raise OnceError(
            f"{path}: the vector of the item {broken[0]!r} holds something that is no finite number."
        )
    return matrix


def as_vectors(column: pl.Series) -> pl.Series:
    """Lists of float32, from lists or from text such as `[0.1, 0.2]`. What is no number becomes null."""
    if not isinstance(column.dtype, pl.List | pl.Array):
        column = as_text(column).str.extract_all(r"[^\s,;\[\](){}]+")
    return column.cast(pl.List(pl.Float32), strict=False)


def _read(path: Path) -> tuple[pl.Series, pl.Series]:
    """Each row's id and vector."""
    if suffix(path) in (".npy", ".safetensors", *PICKLED):
        cause = "is a pickle, which is never opened" if suffix(path) in PICKLED else "holds no item ids"
        raise OnceError(f"{path} {cause}. {FORMS}.")
    if suffix(path) == ".npz":
        return _read_arrays(path)
    if suffix(path) in (".txt", ".vec") and (found := _read_word2vec(path)):
        return found
    if suffix(path) == ".json" and (found := _read_mapping(path)):
        return found
    table = open_table(path, IDS)
    if any(re.fullmatch(NUMBER, name.strip()) and not name.strip().isdigit() for name in table.header[1:]):
        table = replace(open_table(path, (), header=IDS[:1]), headerless=True)  # that line is a vector too
    return _read_table(table)


def _read_arrays(path: Path) -> tuple[pl.Series, pl.Series]:
    try:
        with np.load(path, allow_pickle=False) as file:
            arrays = sorted(file.values(), key=np.ndim)
    except (ValueError, OSError, EOFError, BadZipFile, TypeError) as error:
        raise OnceError(
            f"{path} cannot be read ({error}). If its ids are Python objects, save ids.astype(str)."
        ) from error
    if [array.ndim for array in arrays] != [1, 2] or not 0 < len(arrays[0]) == len(arrays[1]):
        raise OnceError(f"{path} must hold one array of ids, and one matrix with a row for each. {FORMS}.")
    return pl.Series(arrays[0]), as_vectors(pl.Series(arrays[1]))


def _read_word2vec(path: Path) -> tuple[pl.Series, pl.Series] | None:
    """An id and its numbers on each line, after an optional line of two counts. None for any other text."""
    lines = pl.Series([line for _, line in TextFile(path).lines() if line.strip()], dtype=pl.String)
    lines = lines.str.strip_chars()
    if lines.head(1).str.contains(r"^\d+ \d+$").all():
        lines = lines[1:]
    if not lines.head(1).str.contains(rf"^[^\s,;]+( +{NUMBER})+$").any():
        return None
    return lines.str.extract(r"^(\S+)"), as_vectors(lines.str.replace(r"^\S+", ""))


def _read_mapping(path: Path) -> tuple[pl.Series, pl.Series] | None:
    """One JSON object from ids to lists. None for any other JSON."""
    mapping = parse_literal(b"".join(block for _, block in TextFile(path).blocks()).decode())
    if not (isinstance(mapping, dict) and mapping and all(isinstance(row, list) for row in mapping.values())):
        return None
    return pl.Series(map(str, mapping)), as_vectors(pl.Series(map(str, mapping.values())))


def _read_table(table: Table) -> tuple[pl.Series, pl.Series]:
    """Without a column called vector or embedding, it is the numbered columns, or all but the ids."""
    names = {plain_name(name): name for name in reversed(table.header)}
    ids = next((names[name] for name in (*IDS, "indexlevel0") if name in names), table.header[0])
    others = [
        name for name in table.header if name != ids and (table.headerless or not UNNAMED.fullmatch(name))
    ]
    numbered = [name for name in others if name[-1].isdigit()]
    columns = [names[name] for name in VECTORS if name in names][:1] or (
        numbered if len(numbered) > 1 else others
    )
    if not columns:
        raise OnceError(f"{table.file} has no vectors among its columns {', '.join(table.header)}. {FORMS}.")
    rows = table.rows([ids, *columns], numeric=columns if len(columns) > 1 else ())
    if len(columns) == 1:
        return rows[ids], as_vectors(rows[columns[0]])
    numbers = pl.DataFrame([as_numbers(rows[name]).cast(pl.Float32) for name in columns])
    return rows[ids], numbers.select(pl.concat_list(pl.all())).to_series()
