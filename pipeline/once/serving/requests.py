"""What a model can be asked, and the reading of Python's many types as ids and items."""

import sys
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

from once.errors import RequestError
from once.serving.results import Recommendation

Id = str | int
# A string is an id or else a title. A mapping has an `item_id`, text fields such as `title`, or both.
Item = Id | Mapping[str, Any] | Recommendation
Items = Iterable[Item]  # also an array, a Series, or a DataFrame with a row for each item
Fields = dict[str, Any]  # text, but for a `vector`


@dataclass(frozen=True, kw_only=True)
class Request:
    """The arguments of one call of `Model.recommend`, for `Model.recommend_many`."""

    user: Id | None = None
    history: Items | None = None
    candidates: Items | None = None
    exclude: Items | None = None
    categories: str | Iterable[str] | None = None
    k: int = 10
    variety: float = 0.0
    fallback: bool = False
    explain: bool = False


def as_count(k: Any) -> int:
    if isinstance(k, bool) or not isinstance(k, Integral) or int(k) < 1:
        raise RequestError(f"k is {k!r}, and must be a whole number, 1 or more.", "k")
    return int(k)


def as_variety(variety: Any) -> float:
    if not isinstance(variety, Real) or not 0 <= float(variety) <= 1:
        raise RequestError(f"variety is {variety!r}, and must be from 0 to 1.", "variety")
    return float(variety)


def as_id(value: Any, field: str) -> str:
    """An id as the model stores it. pandas keeps whole numbers as floats beside a missing one."""
    value = _native(value)
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        value = int(value)
    if isinstance(value, bool | float | bytes | list | tuple | set | Mapping) or _is_missing(value):
        raise RequestError(f"{field} holds {value!r:.80}, which is no id. Give text or an integer.", field)
    return str(value)  # which a UUID needs too


def as_list(values: Any, field: str) -> list[Any]:
    """The members of a list, an array or a Series."""
    listed = values.to_pylist() if hasattr(values, "to_pylist") else _native(values)
    if isinstance(listed, str | bytes | Mapping) or not isinstance(listed, Iterable):
        raise RequestError(f"Give {field} as a list, not the one value {values!r:.80}.", field)
    return list(listed)


def as_items(items: Any, field: str, text_fields: Iterable[str]) -> list[str | int | Fields]:
    """Each item as a string, which is an id or a title; as an integer id; or as its fields."""
    listed = _rows(items, field, text_fields) if hasattr(items, "columns") else as_list(items, field)
    return [item if type(item) in (str, int) else _as_item(item, field) for item in listed]


def _as_item(item: Any, field: str) -> str | Fields:
    if isinstance(item, str):
        return str(item)
    if isinstance(item, Recommendation):
        return {"item_id": item.item_id, "title": item.title}
    if not hasattr(item, "items"):  # as a mapping and a row of pandas have
        return {"item_id": as_id(item, field)}
    return {
        key: _as_field(key, _native(value), field) for key, value in item.items() if not _is_missing(value)
    }


def _as_field(key: str, value: Any, field: str) -> Any:
    if key == "item_id":
        return as_id(value, field)
    if key == "vector":
        return value
    return ", ".join(map(str, value)) if isinstance(value, list | tuple) else str(value)


def _rows(frame: Any, field: str, text_fields: Iterable[str]) -> list[dict[str, Any]]:
    """A DataFrame's rows. Its columns are known by the same names as those of an items file."""
    from once.data.files.columns import USUAL, called  # polars takes a while to load

    if hasattr(frame, "reset_index") and frame.index.name not in (None, *frame.columns):
        frame = frame.reset_index()  # pandas may keep the ids there
    header = [str(name) for name in getattr(frame, "column_names", frame.columns)]
    usual = {"item_id": ["item_id", *USUAL["id"][1:], "id"]}
    usual |= {name: [name, *USUAL.get(name, ())] for name in ("title", "category", "vector", *text_fields)}
    names = {role: found[0] for role, wanted in usual.items() if (found := called(header, wanted))}
    if not names.keys() & {"item_id", "title"}:
        raise RequestError(
            f"{field} has no item_id or title column. Its columns are: {', '.join(header):.200}.", field
        )
    columns = [as_list(frame[name], field) for name in names.values()]
    return [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]


def _native(value: Any) -> Any:
    """An array, a tensor or a Series, or one number of theirs, in Python's own types."""
    return value.tolist() if hasattr(value, "tolist") else value


def _is_missing(value: Any) -> bool:
    if isinstance(value, str):
        return not value
    pandas = sys.modules.get("pandas")
    return (
        value is None or (isinstance(value, Real) and value != value) or bool(pandas and value is pandas.NA)
    )
