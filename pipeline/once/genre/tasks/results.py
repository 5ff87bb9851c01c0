"""Where a task's answers go: into item fields, a profile's terms or generated items."""

from collections.abc import Mapping, Sequence

import polars as pl

from once.config.llm import TaskPlan
from once.data.schema import TEXT_FIELDS
from once.genre.shapes import Answer

TERMS = ("topics", "regions")


def result_table(plan: TaskPlan, answers: Sequence[Answer]) -> pl.DataFrame:
    """A row for each answer."""
    columns = plan.columns
    if plan.file.into == "profile":
        profiles = [_profile(answer, columns) for answer in answers]
        return pl.DataFrame(profiles, dict.fromkeys(TERMS, pl.List(pl.String)))
    texts = {name: [""] * len(answers) for name in TEXT_FIELDS} if plan.file.into == "history" else {}
    texts |= {columns[key]: [", ".join(_listed(answer, key)) for answer in answers] for key in columns}
    return pl.DataFrame(texts, dict.fromkeys(texts, pl.String))


def merge_results(into: str, tables: Sequence[pl.DataFrame]) -> pl.DataFrame:
    """The tables of a stage's tasks as one, with a row for each item, user or generated item."""
    rows = pl.concat(tables, how="diagonal")
    if into == "fields":
        return rows.group_by("item_id", maintain_order=True).agg(pl.all().drop_nulls().first())
    if into == "profile":
        terms = pl.col(TERMS).explode().drop_nulls().unique(maintain_order=True)
        return rows.group_by("user", "user_id").agg(terms).sort("user")
    return rows


def _profile(answer: Answer, columns: Mapping[str, str]) -> dict[str, list[str]]:
    """Whatever is not a region is a topic."""
    terms: dict[str, list[str]] = {name: [] for name in TERMS}
    for key in answer:
        terms["regions" if columns.get(key, key) == "regions" else "topics"] += _listed(answer, key)
    return {name: list(dict.fromkeys(map(str.casefold, listed))) for name, listed in terms.items()}


def _listed(answer: Answer, key: str) -> list[str]:
    value = answer.get(key, [])
    return [value] if isinstance(value, str) else value
