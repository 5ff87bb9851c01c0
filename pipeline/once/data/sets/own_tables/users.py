"""The log's users: their column, and the placeholders that stand for nobody."""

import polars as pl

from once.data.files.columns import Column
from once.data.files.values import are_small_numbers, clean_ids, look_up, raw_text, refuse_rounded_ids
from once.data.sets.own_tables.questions import DeadEndError, Roles

NOBODY = (
    r"^(?:(?i:null|none|nil|n/a|#n/a|<na>|\\N|undefined|unknown|anonymous|guest|\(?not set\)?|\(null\))"
    r"|NA|NaN|nan|NAN|-|\?|0{8}(-0{4}){3}-0{12}|)$"
)
MAX_HISTORY = 100_000  # different items


def find_named_user(log: Roles) -> None:
    """Take the column of a usual name. If many rows lack it, and not another such, that is a question."""
    named = log.usual("user")
    filled = [column for column in named if column.texts.str.contains(NOBODY).sum() < 0.1 * len(column.texts)]
    if filled and filled[0] is not named[0]:
        question = f"{log.file}: many rows have no {named[0].name}. Is {filled[0].name} its user column?"
        log.ask("user", filled[0], question)
    elif named:
        log.take("user", named[0])


def find_user(log: Roles) -> None:
    """Find the user's column where no usual name did, once the item's is known."""
    unused = [column for column in log.unused() if column.could_be_ids]
    candidates = [column for column in unused if column.has_id_name or not column.has_dates]
    if not candidates:
        raise DeadEndError(
            f"{log.lacks('user')} If it is the right file, name the column in overrides.dataset.columns.user."
        )
    if has_movielens_layout(log) and candidates[0].name in log.table.header[:2]:
        log.take("user", candidates[0])
    else:
        likeliest = max(candidates, key=_fit_as_user)
        log.ask("user", likeliest, f"{log.lacks('user')} Is it {likeliest.name}?")


def has_movielens_layout(log: Roles) -> bool:
    """Whether a log with no header has two ids, and then at most a rating and a time."""
    header = log.table.header
    if not log.table.headerless or len(header) > 4:
        return False
    rest = [log.column(name) for name in header[2:]]
    return all(
        column.has_dates or (column.is_numeric and column.numbers.abs().le(10).all()) for column in rest
    )


def _fit_as_user(column: Column) -> tuple[bool, bool, int]:
    """A user's id recurs, yet has more values than a rating or an event type."""
    distinct = column.sample.n_unique()
    recurs = distinct < len(column.sample) or len(column.values) > len(column.texts)
    return column.is_called("user|cust|client|person|kund|nutzer|usuario|utilisateur"), recurs, distinct


def read_users(log: Roles) -> pl.Series:
    """Each row's user as text, or null for a placeholder."""
    column = log["user"].values
    distinct = column.to_frame().lazy().unique().collect().to_series().drop_nulls()  # on every core
    if column.dtype.is_integer() and are_small_numbers(distinct):
        return look_up(column, distinct, raw_text(distinct).cast(pl.Categorical))
    refuse_rounded_ids(log.file, log.rows["line"], column, distinct)
    users = raw_text(column)
    distinct = raw_text(distinct)
    cleaned = clean_ids(distinct)
    cleaned = cleaned.set(cleaned.str.contains(NOBODY), None)
    changed = cleaned.ne_missing(distinct)
    return users.replace(distinct.filter(changed), cleaned.filter(changed)) if changed.any() else users


def refuse_crowds(log: Roles, events: pl.DataFrame) -> None:
    """Stop at a user with more items than one person can have chosen. A sample says whom to count."""
    step = max(MAX_HISTORY // 200, 1)
    counts = events["user_id"].sample(events.height // step, with_replacement=True, seed=0).value_counts()
    for user in counts.filter(pl.col("count") * step > MAX_HISTORY / 2)["user_id"]:
        chosen = events.filter("liked", user_id=user).filter(pl.col("item").is_first_distinct())
        log.file.refuse(
            chosen.slice(MAX_HISTORY),
            f"user {{user_id}} passes the limit of {MAX_HISTORY:,} history items. Is that one person's id?",
        )
