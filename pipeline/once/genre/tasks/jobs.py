"""From the items and users to one question for each row, and from the answers to a table."""

from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from once.config.llm import TaskPlan
from once.data.schema import NEW_USER_CLICKS, TEXT_FIELDS
from once.genre.questions import Outcome, Question
from once.genre.shapes import Answer, Choice, Shape, Terms, Text
from once.genre.tasks import prompts
from once.genre.tasks.examples import as_json

PROMPT_CLICKS = 30  # the newest, in a profiler's prompt
PROMPT_CHARACTERS = 600  # of any one field


@dataclass(frozen=True)
class Job:
    """One task's questions, a row each, and the way from their answers to the task's table."""

    rows: pl.DataFrame  # what each question is about
    questions: list[Question]
    blank: Answer  # the columns that an answer fills

    def table(self, outcomes: Sequence[Outcome]) -> pl.DataFrame:
        """The rows that were answered."""
        schema = {
            name: pl.String if value == "" else pl.List(pl.String) for name, value in self.blank.items()
        }
        answers = [outcome for outcome in outcomes if isinstance(outcome, dict)]
        columns = {
            name: [answer.get(name, blank) for answer in answers] for name, blank in self.blank.items()
        }
        answered = pl.Series([isinstance(outcome, dict) for outcome in outcomes], dtype=pl.Boolean)
        return self.rows.filter(answered).hstack(pl.DataFrame(columns, schema)).rechunk()


def make_job(plan: TaskPlan, items: pl.DataFrame, users: pl.DataFrame, profiles: pl.DataFrame | None) -> Job:
    """A task that is off has no rows. Only the chain takes `profiles`."""
    items = items.with_columns(pl.col(TEXT_FIELDS).str.head(PROMPT_CHARACTERS))
    users = users.with_row_index("user").filter(pl.col("history").list.len() > 0)
    if plan.llm is None:
        items = items.clear()
        users = users.clear()
    if plan.new_users_only:
        users = users.filter(pl.col("history").list.len() <= NEW_USER_CLICKS)
    if plan.task == "summarize":
        return _summarize(plan.domain, items)
    if plan.task == "profile":
        return _profile(plan.domain, items, users)
    return _generate(plan.domain, items, users, profiles, plan.count)


def _summarize(noun: str, items: pl.DataFrame) -> Job:
    task = prompts.summarizer(noun)
    field = "title" if noun == "news" else "description"
    shape: Shape = {field: Text(sentence=field == "description")}
    items = items.filter((pl.col("title") != "") | (pl.col("abstract") != ""))
    texts = items.select("category", "title", "abstract", "description").iter_rows(named=True)
    questions = [Question(task, as_json(_filled(text)), shape) for text in texts]
    return Job(items.select("item_id"), questions, {field: ""})


def _profile(noun: str, items: pl.DataFrame, users: pl.DataFrame) -> Job:
    task = prompts.profiler(noun)
    titles = items["title"].to_list()
    shape: Shape = {"topics": Terms(1, 5)}
    if noun == "news":
        shape["regions"] = Terms(0, 2)
    questions = [
        Question(task, as_json(list(dict.fromkeys(titles[item] for item in history))), shape)
        for history in users["history"].list.tail(PROMPT_CLICKS).to_list()
    ]
    return Job(users.select("user", "user_id"), questions, {"topics": [], "regions": []})


def _generate(
    noun: str, items: pl.DataFrame, users: pl.DataFrame, profiles: pl.DataFrame | None, count: int
) -> Job:
    """One question for each item to generate. A user's questions differ in which history item comes last."""
    task = prompts.generator(noun, chained=profiles is not None)
    texts = items.select("category", "title")
    if profiles is not None:
        interests = profiles.select("user", interests=pl.concat_list("topics", "regions"))
        users = users.join(interests, on="user", maintain_order="left")
    rows = users.join(
        pl.DataFrame({"sample": pl.arange(count, eager=True)}), how="cross", maintain_order="left_right"
    )
    questions = []
    for row in rows.iter_rows(named=True):
        history = [texts.row(item) for item in row["history"]]
        history.append(history.pop(-1 - row["sample"] % len(history)))
        categories = tuple(sorted({category for category, _ in history if category}))
        shape: Shape = {"category": Choice(categories)} if categories else {}
        shape |= {"title": Text(), "abstract" if noun == "news" else "description": Text(sentence=True)}
        titles = [f"[{category}] {title}" if category else title for category, title in history]
        data = _filled({"interests": row.get("interests"), "history": titles})
        questions.append(Question(task, as_json(data), shape, row["sample"]))
    return Job(rows.select("user", "user_id", "sample"), questions, dict.fromkeys(TEXT_FIELDS, ""))


def _filled(values: Answer) -> Answer:
    return {name: value for name, value in values.items() if value}
