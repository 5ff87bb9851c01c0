"""Which of the log's events are positives: by rating, by click, or by event type."""

import re
from dataclasses import dataclass
from difflib import get_close_matches

import numpy as np
import polars as pl

from once.data.files.columns import NEARLY_ALL, Column
from once.data.files.values import as_numbers, as_text, raw_text
from once.data.sets.own_tables.questions import Roles
from once.data.sets.own_tables.settings import EventTypes, OwnTables
from once.data.sets.own_tables.timing import describes_one_side
from once.data.sets.own_tables.users import has_movielens_layout
from once.data.tables import Notes
from once.errors import OnceError

CLICKS = dict.fromkeys(["1", "true", "yes", "t", "y"], True) | dict.fromkeys(
    ["0", "-1", "false", "no", "f", "n"], False
)
POSITIVE_FROM = 0.6  # of the rating scale
FEW_POSITIVES = 0.01
MAX_EVENT_TYPES = 20

RATING_NAMES = r"rating|stars|score|vote|grade"
EVENT_NAMES = r"click|label|like|recommend|thumb|vote|feedback|reaction|event|action|behaviou?r"
# The names of columns that give an event's circumstances, and not what the user thought.
CONTEXT_NAMES = (
    r"device|platform|browser|\bos\b|agent|mobile|country|region|city|locale|lang|currency|gender|sex|\bage\b|"
    r"channel|source|referr|payment|categor|genre|brand|colou?r|size|day|week|month|hour|year|verified|"
    r"quantity|qty|count|\bnum|plays|weight|position|rank|price|amount|helpful|funny|duration|time|column 1$"
)
AGAINST = (
    r"dis.?like|down|hate|skip|hid(e|den)|ignor|dismiss|block|reject|remove|return|refund|cancel|negative|bad|"
    r"^un(like|follow|sub|fav|save)|^not?\b|^not_|impression|shown"
)
IN_FAVOUR = r"like|love|\bup$|view|click|purchase|buy|cart|play|watch|listen|fav|bookmark|share|positive"


@dataclass(frozen=True)
class Feedback:
    """What the log says of each event."""

    liked: pl.Series  # null for an event of a type that does not count
    labelled: bool = False  # whether the other events were shown and not clicked


def read_feedback(log: Roles, dataset: OwnTables, notes: Notes) -> Feedback:
    """Find the column of ratings, clicks or event types, and read it. With none, all events are positives."""
    events = dataset.events
    if events:
        _find_event_types(log, events)
    else:
        _find_by_name(log)
        if "rating" not in log.found and "click" not in log.found:
            events = _question_unused(log)
    if "click" in log.found:
        return _from_words(log, events, notes)
    if "rating" in log.found:
        return Feedback(_from_ratings(log, dataset.positive, notes))
    return Feedback(pl.repeat(True, log.rows.height, eager=True))


def read_settled_feedback(
    log: Roles, events: EventTypes | None, positive: float | None, notes: Notes
) -> pl.Series:
    """`Feedback.liked` for later rows, whose columns are known. They need not hold every type of event."""
    if "click" in log.found:
        return _liked_by_words(log, events, notes)
    if "rating" in log.found:
        return _from_ratings(log, positive, notes)
    return pl.repeat(True, log.rows.height, eager=True)


def _words(values: pl.Series) -> pl.Series:
    """Values as params name them: in any letter case, and with yes and true as 1, no and false as 0."""
    words = as_text(values).str.to_lowercase().str.strip_suffix(".0")
    return words.replace({"true": "1", "yes": "1", "false": "0", "no": "0"})


def _is_boolean(column: Column) -> bool:
    return _words(column.sample).is_in(list(CLICKS)).sum() > NEARLY_ALL * len(column.sample)


def _distinct(column: Column) -> pl.Series:
    """A column's different values, the commonest first. The sample alone could miss a rare one."""
    counts = as_text(column.values).alias("value").value_counts()
    return counts.filter(pl.col("value") != "").sort("count", "value", descending=[True, False])["value"]


def _find_by_name(log: Roles) -> None:
    explicit = {"rating", "click"} & set(log.found)
    if log.is_open("rating") and not explicit:
        named = log.usual("rating")
        if has_movielens_layout(log) and "time" in log.found:
            named = log.unused()
        log.take("rating", next(iter(named), None))
    if log.is_open("click") and not explicit:
        log.take("click", next(filter(_is_boolean, log.usual("click")), None))
    if "rating" in log.found and "click" in log.found:
        both = f"{log.file} has both ratings ({log.found.pop('rating')}) and clicks ({log.found['click']})."
        log.ask("rating", None, f"{both} Only one can count: set it, and the other to null.")
    if "rating" in log.found and _has_words(log["rating"]) and not _is_boolean(log["rating"]):
        log.found["click"] = log.found.pop("rating")  # such as like and dislike


def _has_words(column: Column) -> bool:
    return 2 * len(column.numbers) < len(column.sample)


def _find_event_types(log: Roles, events: EventTypes) -> None:
    """The column that holds the values that `events` names."""
    log.found.pop("rating", None)
    if "click" in log.found:
        return
    wanted = _words(pl.Series(events.positive)).implode()
    few = [column for column in log.unused() if 0 < column.sample.n_unique() <= 5 * MAX_EVENT_TYPES]
    holding = [column for column in few if _words(_distinct(column)).is_in(wanted).any()]
    if not holding:
        raise OnceError(
            f"No column of {log.file} holds {' or '.join(events.positive)}, "
            "which overrides.dataset.events names."
        )
    named = [column for column in holding if column.is_called(EVENT_NAMES)] or holding
    if len(named) > 1:
        names = " and ".join(column.name for column in named)
        log.ask("click", named[0], f"{log.file}: {names} hold those events. Which column is meant?")
    else:
        log.take("click", named[0])


def _question_unused(log: Roles) -> EventTypes | None:
    """Ask about unused columns that may say what users thought, since dislikes must not train as likes."""
    unused = [column for column in log.unused() if len(column.sample)]
    if log.is_open("rating") and (scales := [column for column in unused if _could_be_ratings(log, column)]):
        likeliest = next((column for column in scales if column.is_called(RATING_NAMES)), scales[0])
        names = " or ".join(column.name for column in scales)
        sound = as_numbers(likeliest.values).null_count() == 0
        log.ask(
            "rating",
            likeliest if sound else None,
            f"{log.file}: is {names} its rating column? Give that name, or null for no ratings.",
        )
        if sound:
            return None
    kinds = [column for column in unused if log.is_open("click") and _could_be_events(log, column)]
    if not kinds:
        return None
    likeliest = max(kinds, key=lambda column: (_is_about_feedback(column), _is_boolean(column)))
    names = " or ".join(column.name for column in kinds)
    question = f"{log.file}: does {names} say which rows are positives?"
    if not _is_about_feedback(likeliest) and not _is_boolean(likeliest):
        log.ask("click", None, f"{question} If so, name it, and its values in overrides.dataset.events.")
        return None
    log.ask("click", likeliest, f"{question} Give that name, or null for every row to be a positive.")
    return None if likeliest.is_called("click") else _question_events(log)


def _could_be_ratings(log: Roles, column: Column) -> bool:
    if not column.is_numeric or column.has_id_name:
        return False
    if column.is_called(RATING_NAMES):
        return not _is_boolean(column)
    on_a_scale = column.numbers.is_between(-2, 10).all() and ((2 * column.numbers) % 1 == 0).all()
    others = column.is_called(f"{CONTEXT_NAMES}|{EVENT_NAMES}|type")
    return on_a_scale and column.numbers.n_unique() > 2 and not others and not describes_one_side(log, column)


def _could_be_events(log: Roles, column: Column) -> bool:
    """Whether a column has booleans or a few words, which vary among a user's and an item's events."""
    kinds = column.sample.n_unique()
    if kinds > MAX_EVENT_TYPES or column.has_dates or column.values.dtype.is_nested():
        return False
    if _is_about_feedback(column):
        return len(_distinct(column)) > 1 or len(column.sample) < len(column.texts)
    if column.is_called(CONTEXT_NAMES) or column.has_id_name or kinds < 2 or 3 * kinds > len(column.sample):
        return False
    return (_is_boolean(column) or column.share(r"^\D+$") > NEARLY_ALL) and not describes_one_side(
        log, column
    )


def _is_about_feedback(column: Column) -> bool:
    named = column.is_called(EVENT_NAMES) and not column.has_id_name
    worded = column.share(f"(?i){AGAINST}|{IN_FAVOUR}") > 0.5 and not column.is_called(CONTEXT_NAMES)
    return named or (worded and not _is_boolean(column))


def _question_events(log: Roles) -> EventTypes:
    """Ask which of the click column's values are positives."""
    column = log["click"]
    values = _distinct(column).head(5 * MAX_EVENT_TYPES).to_list()
    words = _words(pl.Series(values, dtype=pl.String))
    if words.is_in(list(CLICKS)).all():
        against = [value for value, word in zip(values, words, strict=True) if not CLICKS[word]]
    else:
        against = [value for value in values if re.search(AGAINST, value.lower())]
    favoured = [value for value in values if value not in against]
    if not favoured:  # a column such as `skipped`, which is empty for the other events
        raise OnceError(
            f"{log.file}: {column.name} holds {column.examples()}, and no value for a positive. Fill that "
            "in, or set overrides.dataset.columns.click to null for every row to be a positive."
        )
    if _is_boolean(column) and column.is_called(AGAINST) and against:
        favoured, against = against, favoured
    events = EventTypes(positive=favoured, negative=against)
    log.questions.ask(
        f"Which values of {column.name} are positives, and which count against an item? It holds "
        f"{', '.join(values)}. Rows with a value that neither list has are left out.",
        {"events": events.model_dump()},
    )
    return events


def _from_words(log: Roles, events: EventTypes | None, notes: Notes) -> Feedback:
    if events or not _is_boolean(log["click"]):
        events = events or _question_events(log)
        _refuse_misspelt(log, events, raw_text(log["click"].values).fill_null("").unique())
    liked = _liked_by_words(log, events, notes)
    shown = events is None or "impression" in log.found
    return Feedback(liked, labelled=shown and not liked.all())


def _liked_by_words(log: Roles, events: EventTypes | None, notes: Notes) -> pl.Series:
    """With no `events`, the column holds clicks."""
    texts = raw_text(log["click"].values).fill_null("")
    distinct = texts.unique()
    meanings = CLICKS
    if events:
        meanings = dict.fromkeys(_words(pl.Series(events.positive)), True)
        meanings |= dict.fromkeys(_words(pl.Series(events.negative, dtype=pl.String)), False)
    meaning = _words(distinct).replace_strict(meanings, default=None, return_dtype=pl.Boolean)
    liked = texts.replace_strict(distinct, meaning, return_dtype=pl.Boolean)
    if events is None:
        log.file.refuse(
            log.rows.select("line", click=texts).filter(liked.is_null()),
            f"the click {{click!r}} is not one of: {', '.join(CLICKS)}",
        )
    elif liked.has_nulls():
        others = ", ".join(
            value or "empty" for value in as_text(distinct.filter(meaning.is_null())).sort()[:10]
        )
        notes["other_event_types"] = f"{liked.null_count():,} rows are left out ({others})"
    return liked


def _refuse_misspelt(log: Roles, events: EventTypes, distinct: pl.Series) -> None:
    """A misspelt event type must not drop its rows in silence."""
    present = set(_words(distinct))
    positives = set(_words(pl.Series(events.positive)))
    named = positives | set(_words(pl.Series(events.negative, dtype=pl.String)))
    for word in sorted(named - present):
        if get_close_matches(word, present - named, cutoff=0.8) or present.isdisjoint(positives):
            raise OnceError(
                f"{log.file}: {log['click'].name} never holds {word!r}, which overrides.dataset.events "
                f"names. It holds: {', '.join(_distinct(log['click']).head(MAX_EVENT_TYPES))}."
            )


def _from_ratings(log: Roles, positive: float | None, notes: Notes) -> pl.Series:
    column = log["rating"]
    if _has_words(column):  # thumbs up and down
        ratings = _words(column.values).replace_strict(CLICKS, default=None).cast(pl.Int8)
    else:
        ratings = as_numbers(column.values)
    if ratings.has_nulls():
        bad = log.rows.select("line", rating=column.values).filter(ratings.is_null()).head(1)
        log.file.refuse(
            bad.select("line", rating=bad["rating"].cast(pl.String).fill_null(""), name=pl.lit(column.name)),
            "the rating {rating!r} is not a number. Correct it, or set overrides.dataset.columns.rating "
            "to null to do without {name}",
        )
    values = ratings.unique().sort()
    lowest = _top_of_the_scale(log, ratings, values) if positive is None else positive
    liked = values.filter(values >= lowest)
    notes["lowest_positive_rating"] = float(liked[0]) if len(liked) else None
    return ratings >= lowest


def _top_of_the_scale(log: Roles, ratings: pl.Series, distinct: pl.Series) -> float:
    """The lowest positive rating. A typo, or a code such as -1 for unrated, must not stretch the scale."""
    values = distinct.to_numpy().astype(float)
    low = min(0.0, values[0])
    top = values[-1]
    gaps = np.diff(values)
    lowest = _lowest_positive(values)
    apart = gaps > max(1.5 * np.median(gaps), 0.15 * (top - low)) if len(gaps) >= 3 else [False]
    if apart[-1] or (ratings >= lowest).sum() < FEW_POSITIVES * len(ratings):
        odd = top
    elif low < 0 and apart[0]:
        odd = low
    else:
        return lowest
    lowest = _lowest_positive(values[values != odd])
    line = log.rows["line"].filter(ratings == odd)[0]
    cause = (
        f"the rating {odd:g} stands apart from the others in {log['rating'].name}, so the scale is unclear"
    )
    log.questions.ask(
        f"{log.file.error(line, cause)} Correct it, or give the lowest positive rating.", {"positive": lowest}
    )
    return lowest


def _lowest_positive(values: np.ndarray) -> float:
    low = min(0.0, values[0])
    above = values[values > low + POSITIVE_FROM * (values[-1] - low)]
    return float(above[0] if len(above) else values[-1])
