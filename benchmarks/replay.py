"""Replay the end of a log, to set updating between never updating and always retraining.

python -m benchmarks.replay books.csv ratings.csv FOLDER --retrain 6 10

The files are laid out as goodbooks-10k's: `user_id`, `book_id` and `rating`, in the order of time. The last
ten periods are replayed, and a book enters the catalogue with its first rating. At the start of a period,
each model picks ten books for each user who will like any in it, and nDCG@10 counts all that they like.

    never       the first model, as it was exported
    history     the same, told what each user has rated since
    update      updated after each period
    retrain     trained anew on all earlier rows

FOLDER keeps the trained models, so an interrupted run goes on.
"""

from argparse import ArgumentParser
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

import once
from once.arrays.ragged import Array
from once.serving.model import Model
from once.serving.requests import Request

PERIODS = 10
DISCOUNTS = 1 / np.log2(np.arange(2, 12))
LIKED = pl.col("rating").cast(pl.Int8) >= 4


@dataclass(frozen=True)
class Replay:
    """A log whose moments are percentages of its rows."""

    books: pl.DataFrame
    ratings: pl.DataFrame
    folder: Path

    def rows(self, start: int, stop: int) -> pl.DataFrame:
        return self.ratings[len(self.ratings) * start // 100 : len(self.ratings) * stop // 100]

    def books_of(self, rows: pl.DataFrame) -> pl.DataFrame:
        return self.books.join(rows, on="book_id", how="semi")

    def trained(self, stop: int) -> Model:
        if not (path := self.folder / f"model-{stop}").exists():
            rows = self.rows(0, stop)
            once.fit(self.books_of(rows), rows, encoder="minilm", tune={"layers": 0}).save(path)
        return once.load(path)

    def updated(self, model: Model, start: int, stop: int) -> Model:
        rows = self.rows(start, stop)
        return model.update(rows, items=self.books_of(rows))


def ndcg(model: Model, period: pl.DataFrame, since: pl.DataFrame | None = None) -> Array:
    """For each user who likes a book in the period. The rows `since` the model's last go with the request."""
    wanted = _by_user(period.filter(LIKED))
    since = period.clear() if since is None else since.filter(pl.col("book_id").is_in(model.item_ids))
    liked = _by_user(since.filter(LIKED))
    disliked = _by_user(since.filter(~LIKED))
    answers = model.recommend_many(
        Request(user=user, history=liked.get(user), exclude=disliked.get(user), fallback=True)
        for user in wanted
    )
    figures = []
    for answer, books in zip(answers, wanted.values(), strict=True):
        if isinstance(answer, Exception):
            raise answer
        figures.append(DISCOUNTS @ [item.item_id in books for item in answer] / DISCOUNTS[: len(books)].sum())
    return np.array(figures)


def _by_user(rows: pl.DataFrame) -> dict[str, list[str]]:
    return dict(rows.group_by("user_id", maintain_order=True).agg("book_id").iter_rows())


def _shares(results: pl.DataFrame) -> str:
    """The update's share of retraining's gain, with a 95% interval from resampling the users' periods."""
    drawn = np.random.default_rng(0).integers(results.height, size=(1000, results.height))
    lines = []
    for baseline in ("never", "history"):
        update, retrain = ((results[name] - results[baseline]).to_numpy() for name in ("update", "retrain"))
        low, high = np.quantile(update[drawn].sum(axis=1) / retrain[drawn].sum(axis=1), [0.025, 0.975])
        share = update.sum() / retrain.sum()
        lines.append(f"\n  {share:.0%} ({low:.0%} to {high:.0%}) of retraining's gain over {baseline}")
    return "".join(lines)


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    for name in ("books", "ratings", "folder"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--percent", type=int, default=3, help="of the rows in a period")
    parser.add_argument("--end", type=int, default=100, help="lower it to choose settings on earlier periods")
    later = range(2, PERIODS + 1)  # in the first period, all are one model
    parser.add_argument("--retrain", type=int, nargs="+", default=later, help="the periods to retrain for")
    given = parser.parse_args()
    books, ratings = (pl.read_csv(path, infer_schema=False) for path in (given.books, given.ratings))
    replay = Replay(books, ratings, given.folder)

    begin = given.end - PERIODS * given.percent
    first = replay.trained(begin)
    updated = first
    periods = {}
    for number in later:
        now = begin + (number - 1) * given.percent
        updated = replay.updated(updated, now - given.percent, now)
        period = replay.rows(now, now + given.percent)
        figures = {
            "never": ndcg(first, period),
            "history": ndcg(first, period, replay.rows(begin, now)),
            "update": ndcg(updated, period),
        }
        periods[number] = now, period, pl.DataFrame(figures)
        print(f"Period {number}:", _means(periods[number][2]), flush=True)

    compared = []
    for number in given.retrain:
        now, period, results = periods[number]
        compared.append(results.with_columns(retrain=ndcg(replay.trained(now), period)))
        print(f"Period {number}:", _means(compared[-1]), _shares(compared[-1]), flush=True)
    print("Together:", _means(pl.concat(compared)), _shares(pl.concat(compared)))


def _means(results: pl.DataFrame) -> str:
    means = "  ".join(f"{column.name} {column.to_numpy().mean():.4f}" for column in results)
    return f"{results.height:,} users  {means}"


if __name__ == "__main__":
    main()
