"""From a task, the items and the users to one question for each row, and from the answers to a table."""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl

from once.config.llm import TaskPlan
from once.config.task_files import NOUN, OWN_FIELDS, Example, OneOf, TaskFile, TermList
from once.data.schema import LABEL_FIELDS, NEW_USER_CLICKS, TEXT_FIELDS
from once.errors import OnceError
from once.genre.questions import Outcome, Question, Task
from once.genre.shapes import Choice, Shape, Terms, Text
from once.genre.tasks.results import result_table

PROMPT_CLICKS = 30  # the newest, in a prompt about a user
PROMPT_CHARACTERS = 600  # of any one field
ABOUT_USERS = ("history", "interests")  # what such a prompt can be given, besides the items' fields

Given = dict[str, Any]  # what a prompt can say of one row, by name


@dataclass(frozen=True)
class Job:
    """One task's questions, a row each."""

    plan: TaskPlan
    rows: pl.DataFrame  # what each question is about
    questions: list[Question]

    def table(self, outcomes: Sequence[Outcome]) -> pl.DataFrame:
        """The rows that were answered, with their answers."""
        answered = pl.Series([isinstance(outcome, dict) for outcome in outcomes], dtype=pl.Boolean)
        answers = [outcome for outcome in outcomes if isinstance(outcome, dict)]
        return self.rows.filter(answered).hstack(result_table(self.plan, answers)).rechunk()


def make_job(
    plan: TaskPlan,
    items: pl.DataFrame,
    users: pl.DataFrame,
    profiles: pl.DataFrame | None,
    *,
    about: int | None = None,
) -> Job:
    """A task that is off has no rows. Only a task that is given interests reads `profiles`.

    With `about`, the job has about so many rows, evenly spread.
    """
    file = plan.worded
    names = _given_names(plan, items)
    if file.about == "items":
        rows = _some(plan, _described(items, names), about)
        given = _cut(rows, names)
        keys = ["item_id"]
    else:
        rows = _some(plan, _user_rows(plan, users, profiles if "interests" in names else None), about)
        given = _given_of_users(rows, items, names)
        keys = ["user", "user_id", "sample"] if file.into == "history" else ["user", "user_id"]

    task = make_task(file, plan.domain)
    samples = rows["sample"].to_list() if "sample" in keys else [0] * rows.height
    questions = []
    for values, sample in zip(given, samples, strict=True):
        filled = {name: values[name] for name in names if values[name]}
        data = filled if file.given != names[0] else values[names[0]]
        shape = _shape(file, values["category"] if "history_category" in file.reply.values() else ())
        questions.append(Question(task, _as_json(data), shape, sample))
    return Job(plan, rows.select(keys), questions)


def make_task(file: TaskFile, noun: str) -> Task:
    """What all of a task's questions share."""
    return Task(
        instruction=file.prompt.replace(NOUN, noun),
        local_examples=_turns(file.local_examples),
        max_tokens=file.max_tokens,
        temperature=file.temperature,
        most_alike=file.most_alike,
        examples=_turns(file.examples),
    )


def own_columns(items: pl.DataFrame) -> list[str]:
    """The item fields that are the user's own, such as a brand."""
    return [name for name in items.columns if name not in ("item_id", *TEXT_FIELDS)]


def _given_names(plan: TaskPlan, items: pl.DataFrame) -> list[str]:
    own = own_columns(items)
    known = [*TEXT_FIELDS, *own, OWN_FIELDS, *(ABOUT_USERS if plan.file.about != "items" else ())]
    if unknown := [name for name in plan.file.given_names if name not in known]:
        raise OnceError(
            f"The task {plan.task} is given {unknown[0]}, which is not one of: {', '.join(known)}. Another "
            "column of your items must be named in overrides.dataset.fields."
        )
    names = [each for name in plan.file.given_names for each in (own if name == OWN_FIELDS else [name])]
    if not names:
        raise OnceError(f"The task {plan.task} is given only {OWN_FIELDS}, and the items have none.")
    return list(dict.fromkeys(names))


def _some(plan: TaskPlan, rows: pl.DataFrame, about: int | None) -> pl.DataFrame:
    if plan.llm is None:
        return rows.clear()
    return rows.gather_every(max(1, rows.height // about)) if about else rows


def _described(items: pl.DataFrame, names: list[str]) -> pl.DataFrame:
    """The items that have any of these fields. A category alone counts only if it is all that is given."""
    prose = [name for name in names if name not in LABEL_FIELDS] or names
    return items.filter(pl.any_horizontal(pl.col(name) != "" for name in prose))


def _user_rows(plan: TaskPlan, users: pl.DataFrame, profiles: pl.DataFrame | None) -> pl.DataFrame:
    """A row for each reply that is wanted: `plan.count` of them where items are generated."""
    clicks = pl.col("history").list.len()
    users = users.with_row_index("user").filter(clicks > 0)
    if plan.new_users_only:
        users = users.filter(clicks <= NEW_USER_CLICKS)
    if profiles is not None:
        interests = profiles.select("user", interests=pl.concat_list("topics", "regions"))
        users = users.join(interests, on="user", maintain_order="left")
    samples = pl.arange(plan.count if plan.file.into == "history" else 1, eager=True)
    return users.join(samples.to_frame("sample"), how="cross", maintain_order="left_right")


def _given_of_users(rows: pl.DataFrame, items: pl.DataFrame, names: list[str]) -> Iterator[Given]:
    """A field gives its distinct values over the history. A user's samples differ in which item is last."""
    fields = list(dict.fromkeys(["category", "title", *(name for name in names if name not in ABOUT_USERS)]))
    rows = rows.with_columns(pl.col("history").list.tail(PROMPT_CLICKS))
    used = rows["history"].explode().drop_nulls().unique()
    texts = dict(zip(used, _cut(items[used], fields), strict=True))
    for row in rows.iter_rows(named=True):
        history = [texts[item] for item in row["history"]]
        history.append(history.pop(-1 - row["sample"] % len(history)))
        yield {field: list(dict.fromkeys(item[field] for item in history)) for field in fields} | {
            "history": [_with_category(item["title"], item["category"]) for item in history],
            "interests": row.get("interests"),
        }


def _cut(items: pl.DataFrame, fields: list[str]) -> Iterator[Given]:
    return items.select(pl.col(field).str.head(PROMPT_CHARACTERS) for field in fields).iter_rows(named=True)


def _with_category(title: str, category: str) -> str:
    return f"[{category}] {title}" if category else title


def _shape(file: TaskFile, categories: Iterable[str]) -> Shape:
    shape: Shape = {}
    for key, kind in file.reply.items():
        if isinstance(kind, OneOf):
            shape[key] = Choice(tuple(kind.one_of))
        elif isinstance(kind, TermList):
            shape[key] = Terms(kind.at_least, kind.terms)
        elif kind != "history_category":
            shape[key] = Text(sentence=kind == "sentence")
        elif options := sorted(filter(None, categories)):
            shape[key] = Choice(tuple(options))
    return shape


def _turns(examples: Iterable[Example]) -> tuple[tuple[str, str], ...]:
    return tuple((_as_json(example.given), _as_json(example.reply)) for example in examples)


def _as_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
