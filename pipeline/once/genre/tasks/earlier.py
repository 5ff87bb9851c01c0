"""Keep the reply to an earlier snapshot of a user, so that a growing log does not buy it again each day."""

import numpy as np
import polars as pl

from once.arrays.ragged import Array, Ragged
from once.config.llm import TaskPlan
from once.genre.asking import REPEATED, Asker
from once.genre.tasks.jobs import Job, make_job

PROMPTS_PER_ROUND = 5000


def job_with_earlier_snapshots(
    plan: TaskPlan,
    asker: Asker,
    items: pl.DataFrame,
    users: pl.DataFrame,
    profiles: pl.DataFrame | None,
    *,
    about: int | None = None,
) -> Job:
    """`make_job`, with each user's history cut to its longest start that a stored reply answers.

    A start has at least `shortest` items. Where none is answered, the history stays whole. What is written
    from a start of the snapshot gives away nothing that the whole would not.
    """
    if plan.file.about == "items":
        return make_job(plan, items, users, profiles, about=about)
    whole = users["history"].list.len().to_numpy().astype(np.int64)
    shortest = users["shortest"].to_numpy()
    lengths = whole.copy()
    untried = whole.copy()  # the longest start of each history that is yet to be looked up
    waiting = np.flatnonzero(shortest < whole)
    if about:
        waiting = np.intersect1d(waiting, make_job(plan, items, users, profiles, about=about).rows["user"])
    span = 1
    while len(waiting):
        counts = np.minimum(untried[waiting] - shortest[waiting] + 1, span)
        starts = Ragged.from_lengths(np.repeat(waiting, counts), counts)
        owners = starts.values
        tried = untried[owners] - starts.columns
        asked, answered = _look_up(plan, asker, items, _cut(users[owners], tried), _of(profiles, owners))
        found, first = np.unique(owners[answered], return_index=True)
        lengths[found] = tried[answered][first]
        untried[waiting] -= counts
        waiting = np.setdiff1d(owners[asked], found)
        waiting = waiting[untried[waiting] >= shortest[waiting]]
        span = max(1, min(2 * span, PROMPTS_PER_ROUND // max(len(waiting), 1)))
    return make_job(plan, items, _cut(users, lengths), profiles, about=about)


def _look_up(
    plan: TaskPlan, asker: Asker, items: pl.DataFrame, users: pl.DataFrame, profiles: pl.DataFrame | None
) -> tuple[Array, Array]:
    """The rows of `users` that the task is about, and those whose first question has an answer."""
    job = make_job(plan, items, users, profiles)
    asked, first = np.unique(job.rows["user"].to_numpy(), return_index=True)
    outcomes = asker.recall([job.questions[row] for row in first])[0]
    # Only the whole job can tell whether too many of its answers are alike.
    answered = [isinstance(outcome, dict) or outcome == REPEATED for outcome in outcomes]
    return asked, asked[np.array(answered, bool)]


def _cut(users: pl.DataFrame, lengths: Array) -> pl.DataFrame:
    return users.with_columns(pl.col("history").list.head(pl.lit(pl.Series(lengths))))


def _of(profiles: pl.DataFrame | None, owners: Array) -> pl.DataFrame | None:
    """The profiles, for a table of users whose rows are these owners."""
    if profiles is None:
        return None
    rows = pl.DataFrame({"owner": owners}, {"owner": profiles["user"].dtype}).with_row_index("user")
    return rows.join(profiles.rename({"user": "owner"}), on="owner").drop("owner")
