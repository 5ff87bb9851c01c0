"""A trained model plus new rows → another model, with no workspace and no full training."""

import logging
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, Literal

import polars as pl

from once.data.sets.own_tables.later import EVENTS, Source, read_later_events, read_later_items
from once.data.sets.own_tables.rules import Rules
from once.errors import OnceError
from once.serving.bundle import Bundle
from once.serving.item_encoder import ItemEncoder
from once.serving.requests import Id, as_id, as_list
from once.serving.update_items import changed_items, with_items
from once.serving.update_users import is_timed, with_events, without_users
from once.serving.update_weights import learnt_from

logger = logging.getLogger(__name__)

# From `Provenance.summarizer` and some items, to those items with the fields that an LLM writes.
Summarize = Callable[[dict[str, Any], pl.DataFrame], pl.DataFrame]


@dataclass(frozen=True)
class Update:
    """An updated model, and how much of each kind changed."""

    bundle: Bundle
    new_items: int
    changed_items: int
    new_users: int
    new_events: int
    known_events: int  # that were given, and that the model had already
    erased_users: int


def update_bundle(
    bundle: Bundle,
    interactions: Source | None = None,
    *,
    items: Source | None = None,
    erase: Id | Iterable[Id] = (),
    summarize: Summarize | Literal[False] | None = None,
    encoder: ItemEncoder | None = None,
) -> Update:
    """Erase users, add items and then events, and learn from those. `bundle` stays as it is."""
    erased = _as_ids(erase)
    if not len(bundle.users.ids) and (interactions is not None or len(erased)):
        raise OnceError(
            "This model was exported without its users, so it can take only new items. Update the export "
            "that has them, and leave them out again with --no-users."
        )
    encoder = encoder or ItemEncoder(bundle)
    with _without_advice_on_params():
        changed, events = _read(bundle, interactions, items, encoder)
    events = events.filter(~pl.col("user_id").is_in(erased.implode()))
    before = bundle.config.sizes

    bundle = _erased(bundle, erased)
    remaining = bundle.config.sizes.users
    if changed.height:
        texts = _as_in_training(bundle, changed.drop("row"), summarize).to_dicts()
        bundle = with_items(bundle, changed, encoder.encode(texts))
    new_events = 0
    if events.height:
        bundle, fresh = with_events(bundle, events)
        bundle = learnt_from(bundle, fresh)
        new_events = int(fresh.sum())

    new_items = bundle.config.sizes.items - before.items
    past = bundle.provenance
    totals = {
        "added_events": past.added_events + new_events,
        "added_items": past.added_items + new_items,
        "erased_users": past.erased_users + before.users - remaining,
    }
    return Update(
        bundle=replace(bundle, provenance=past.model_copy(update=totals)),
        new_items=new_items,
        changed_items=changed.height - new_items,
        new_users=bundle.config.sizes.users - remaining,
        new_events=new_events,
        known_events=events.height - new_events,
        erased_users=before.users - remaining,
    )


def _as_ids(users: Id | Iterable[Id]) -> pl.Series:
    listed = (
        as_list(users, "erase") if isinstance(users, Iterable) and not isinstance(users, str) else [users]
    )
    return pl.Series([as_id(user, "erase") for user in listed], dtype=pl.String)


@contextmanager
def _without_advice_on_params() -> Iterator[None]:
    """The readers are those of `ingest`, whose errors also offer params. An update has none."""
    try:
        yield
    except OnceError as error:
        error.args = (re.sub(r", or (set|give) overrides\.dataset\..*", ".", str(error)),)
        raise


def _read(
    bundle: Bundle, interactions: Source | None, items: Source | None, encoder: ItemEncoder
) -> tuple[pl.DataFrame, ...]:
    """The new or changed items, and the events. Both are read before any costly work starts."""
    rules = Rules.model_validate(bundle.provenance.rules) if bundle.provenance.rules else None
    item_ids = pl.Series(bundle.items["item_id"])
    changed = pl.DataFrame()
    if items is not None:
        fields = list(bundle.config.text.fields)
        written = bundle.provenance.written_fields or ()
        changed = changed_items(bundle, read_later_items(items, rules, fields, written), encoder)
        item_ids = pl.concat([item_ids, changed.filter(pl.col("row") >= len(item_ids))["item_id"]])
    if interactions is None:
        return changed, EVENTS.to_frame()
    return changed, read_later_events(interactions, rules, item_ids, timed=is_timed(bundle.users))


def _erased(bundle: Bundle, ids: pl.Series) -> Bundle:
    if not len(ids):
        return bundle
    known = pl.Series(bundle.users.ids)
    if len(unknown := ids.filter(~ids.is_in(known.implode()))):
        logger.warning("%s of the users to erase are not in the model, such as %r.", len(unknown), unknown[0])
    gone = known.is_in(ids.implode()).to_numpy()
    if not bundle.users.builder.log.positives.lengths[~gone].any():
        raise OnceError("That would erase every positive. To leave all users out, pass --no-users.")
    return without_users(bundle, gone) if gone.any() else bundle


def _as_in_training(
    bundle: Bundle, items: pl.DataFrame, summarize: Summarize | Literal[False] | None
) -> pl.DataFrame:
    """The items with the fields that an LLM wrote for those of training. The caller's own text stays."""
    fields = bundle.provenance.written_fields
    if fields is None:
        logger.warning(
            "This export does not say whether an LLM summarised its items. If one did (augment: cs), the new "
            "items lack that text. An export by this release asks for it."
        )
    if not fields or summarize is False:
        return items
    can_be_given = "title" not in fields  # a rewritten title cannot be told from the item's own
    absent = [field for field in (*bundle.config.text.fields, *fields) if field not in items]
    items = items.with_columns(**dict.fromkeys(absent, pl.lit("")))
    lacking = items.filter(pl.any_horizontal(pl.col(fields) == "")) if can_be_given else items
    if not lacking.height:
        return items
    summarizer = bundle.provenance.summarizer
    if summarizer and callable(summarize):
        own = [field for field in fields if field != "title"]
        written = summarize(summarizer, lacking.drop(*own, "vector", strict=False))
        given = lacking.select("item_id", pl.col(own).replace("", None))
        return items.update(written.update(given, on="item_id"), on="item_id")
    ways = {
        "pass --summarize to ask the same LLM, under the usual cap": summarizer,
        "give it in a column of that name": can_be_given,
        "pass --no-summarize to read the items as they are": True,
    }
    raise OnceError(
        f"An LLM wrote the {' and '.join(fields)} of this model's items, and {lacking.height:,} new or "
        f"changed items lack that. You can {', or '.join(way for way, works in ways.items() if works)}. "
        "In Python, that is summarize=once.summarize or summarize=False."
    )
