"""Logs whose rows hold lists: the items that were shown and those that were clicked, or a basket."""

import polars as pl

from once.data.files.columns import NEARLY_ALL, Column
from once.data.files.values import as_text, raw_text
from once.data.sets.own_tables.questions import DeadEndError, Roles

MEMBER = r"""[^\s,;|\[\]{}'"]+"""
SHOWN_NAMES = r"shown|in ?view|impress|candidate|slate|display|expos|recommend"
CLICKED_NAMES = r"click|chosen|select|purchas"


def holds_lists(column: Column) -> bool:
    """Whether a column has lists of ids: as such, in brackets, or under a telling name with any separator."""
    if isinstance(column.values.dtype, pl.List | pl.Array):
        return not column.values.dtype.inner.is_nested()
    if column.share(r"^\[[^\[{]*\]$") > NEARLY_ALL:
        return column.share(MEMBER) > 0
    return column.is_called(SHOWN_NAMES) and column.share(r"^[\w.-]+([,;| ] ?[\w.-]+)+$") > 0.5


def _members(values: pl.Series) -> pl.Series:
    """Each cell's list of ids as text. A cell with one id is a list of one."""
    if isinstance(values.dtype, pl.Array):
        values = values.arr.to_list()
    if isinstance(values.dtype, pl.List):
        return values.list.eval(pl.element().map_batches(raw_text, pl.String, is_elementwise=True)).fill_null(
            []
        )
    return as_text(values).str.extract_all(MEMBER)


def unfold_lists(log: Roles) -> bool:
    """Give each member of a row's list of items a row of its own. True if the lists are of shown items."""
    if log.is_open("shown") and "rating" not in log.found:
        _find_shown(log)
    if "shown" in log.found:
        _unfold_impressions(log)
        return True
    if "item" not in log.found and not log.usual("item"):
        baskets = [column for column in log.unused() if holds_lists(column)]
        if baskets:
            log.ask("item", baskets[0], f"{log.lacks('item')} Are its items the lists in {baskets[0].name}?")
    item = log["item"] if "item" in log.found else next(iter(log.usual("item")), None)
    if item and holds_lists(item):
        log.hold(log.rows.with_columns(_members(item.values)).explode(item.name, empty_as_null=False))
    return False


def _find_shown(log: Roles) -> None:
    """The column of lists that has a telling name, or that the clicks are drawn from."""
    candidates = [log["item"]] if "item" in log.found else log.unused()
    lists = [column for column in candidates if holds_lists(column)]
    shown = [column for column in lists if _clicked_among(log, column)]
    if "item" not in log.found and "click" not in log.found:
        shown += [column for column in lists if column.is_called(SHOWN_NAMES)]
    if shown:
        log.found.pop("item", None)
    log.take("shown", min(shown, key=lambda column: not column.is_called(SHOWN_NAMES), default=None))


def _clicked_among(log: Roles, shown: Column) -> list[Column]:
    """The columns whose ids are nearly always among those of `shown`, the likeliest clicks first."""
    lists = _members(shown.values.head(1000))
    found = []
    for column in [log["click"]] if "click" in log.found else log.unused():
        telling = column.is_called(CLICKED_NAMES) or shown.is_called(SHOWN_NAMES)
        if column is not shown and (holds_lists(column) or (telling and column.could_be_ids)):
            clicked = _members(column.values.head(1000))
            inside = clicked.list.set_intersection(lists).list.len().sum()
            if NEARLY_ALL * int(clicked.list.len().sum()) < inside < lists.list.len().sum():
                found.append(column)
    return sorted(found, key=lambda column: not column.is_called(CLICKED_NAMES))


def _unfold_impressions(log: Roles) -> None:
    if "click" not in log.found:
        clicks = _clicked_among(log, log["shown"])
        if not clicks:
            raise DeadEndError(
                f"{log.file} has the shown items in {log['shown'].name}, but no column says which "
                "were clicked. Name it in overrides.dataset.columns.click, or set columns.shown to null."
            )
        log.take("click", clicks[0])
    shown = log.found["shown"]
    click = log.found["click"]
    rows = log.rows.with_columns(_members(log["shown"].values), _members(log["click"].values))
    # A click on an item that the list of shown items lacks is a click all the same.
    unlisted = pl.col(click).list.set_difference(shown)
    rows = rows.with_columns(pl.col(shown).list.concat(unlisted).list.unique(maintain_order=True))
    others = [column.name for column in log.unused() if column.values.dtype.is_nested()]
    rows = rows.drop(others).explode(shown, empty_as_null=False)
    log.hold(rows.with_columns(pl.col(click).list.contains(pl.col(shown))))
    log.found["item"] = log.found.pop("shown")
