"""The cases that `once cases` writes, and a user's own model's scores for them."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest

import runs
from once.data.ingested import Ingested
from once.errors import OnceError
from once.experiments import own_scores
from once.experiments.case_files import write_cases
from once.experiments.comparison import compare, compare_own
from once.experiments.grids import make_grid
from once.experiments.tables import make_tables


class Model:
    """A user's model, which knows a run only by the files of `once cases`."""

    def __init__(self, run, folder):
        self.run = run
        self.folder = folder
        self.data = Ingested(run.root / "data/ingest")
        write_cases(self.data, folder)

    def read(self, name):
        return pl.read_parquet(self.folder / f"{name}.parquet")

    def measure(self, rows, *metrics):
        rows.write_csv(self.folder / "scores.csv")
        return own_scores.measure_scores("mine", self.folder / "scores.csv", self.data, metrics)

    def next_ten(self):
        """The ten items after each user's last, which in the log's run hold the target."""
        last = pl.col("history").list.last().str.slice(1).cast(int)
        rows = self.read("test").join(pl.DataFrame({"rank": range(1, 11)}), how="cross")
        return rows.select(
            "case_id", "user_id", "rank", item_id=pl.format("i{}", (last + pl.col("rank")) % 100)
        )


@pytest.fixture
def model(tmp_path):
    return Model(runs.log(tmp_path.parent), tmp_path)


def test_a_logs_cases_hold_all_but_the_test_targets(model):
    events = pl.read_csv(model.run.root / "clicks.csv").group_by("user").agg("item")
    trained = dict(model.read("train").group_by("user_id").agg("item_id").iter_rows())
    validation, test = (
        model.read(name).rows_by_key("user_id", named=True, unique=True) for name in ("validation", "test")
    )
    for user, items in events.iter_rows():
        assert trained[user] == validation[user]["history"] == items[:-2]
        assert validation[user]["targets"] == [items[-2]] and test[user]["history"] == items[:-1]
        assert set(test[user]["exclude"]) == set(items[:-1]) and "targets" not in test[user]
    with pytest.raises(OnceError, match=r"already has items\.parquet"):
        write_cases(model.data, model.folder)
    write_cases(model.data, model.run.root / "cases")
    assert "cases" not in model.run.shell("git", "status", "--short")


def test_a_logs_scores_are_ranked_as_a_plain_loop_ranks_them(model):
    rng = np.random.default_rng(0)
    targets = dict(model.run.table("evaluate/ranks").filter(split="test").select("case_id", "item_id").rows())
    items = model.read("items")["item_id"].to_list()
    rows = []
    expected = []
    for case, exclude in model.read("test").select("case_id", "exclude").iter_rows():
        listed = rng.choice(items, rng.integers(1, 101), replace=False).tolist()
        scores = dict(zip(listed, rng.integers(-9, 9, 100).tolist(), strict=False))
        rows += [(case, item, score) for item, score in scores.items()]
        order = sorted((scores.get(item, -99) for item in items if item not in exclude), reverse=True)
        tie = [rank for rank, score in enumerate(order, 1) if score == scores.get(targets[case], -99)]
        expected.append(np.mean([(rank <= 30) / rank for rank in tie]))
    frame = pl.DataFrame(rows, ["case_id", "item_id", "score"], orient="row").sample(
        fraction=1, shuffle=True, seed=0
    )
    own = model.measure(frame, "mrr@30")
    assert own.cases["mrr@30"].to_list() == pytest.approx(expected)
    assert own.test_set == model.run.summary["test_set"] and "lists have under 30 items" in own.remarks[1]


def test_a_users_model_is_tested_against_the_best_cell_on_validation(model):
    grid = make_grid(["model=naml,nrms"], {}, within=None, swaps={})
    results = [model.run.result(cell) for cell in grid.cells]
    results[0].validation_cases[0, "ndcg@10"] = -1.0
    results[1] = replace(results[1], cases=results[1].cases.with_columns(pl.lit(0.3).alias("ndcg@10")))
    rows = compare(grid, results)
    own = model.measure(model.next_ten().drop("case_id"))  # by user, and by rank
    steps = (
        pl.read_csv(model.run.root / "clicks.csv")
        .group_by("user")
        .agg(step=pl.col("item").str.slice(1).cast(int).diff().last() % 100)["step"]
    )
    expected = (1 / np.log2(1 + steps.to_numpy())).mean()
    (mine,) = compare_own(rows, [own])
    assert mine.against is rows[1] and mine.difference.mean == pytest.approx(expected - rows[1].test.mean)
    tables = {table.title: table for table in make_tables(grid, rows, [], [mine])}
    assert tables["Test results"].rows[-1][:2] == ["mine", f"{100 * expected:.2f}‡"]
    assert tables["Test results"].rows[-1][3:] == ["", ""]  # ten items say nothing of a top twenty
    assert tables["Your models"].rows[0][:2] == ["mine", "nrms"]

    (mine,) = compare_own(rows, [model.measure(model.next_ten().with_columns(seed=7))])
    assert (mine.remark, mine.difference.p) == ("one seed", None)


def test_our_own_predictions_for_impressions_give_our_figures(tmp_path):
    model = Model(runs.impressions(tmp_path.parent), tmp_path)
    predictions = model.run.table("evaluate/predictions")
    test = model.read("test").explode("candidates")
    assert set(test.select("case_id", "candidates").rows()) == set(predictions[:, 1:3].rows())
    assert "targets" in model.read("train").columns and "targets" not in test.columns
    cases = model.measure(predictions.reverse()).cases
    for metric in ("auc", "mrr", "ndcg@5"):
        assert cases[metric].mean() == pytest.approx(model.run.json("metrics.json")["test"][metric])
    with pytest.raises(OnceError, match="no score for 1 of the candidates"):
        model.measure(predictions[1:])


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda rows: rows.drop("rank"), "needs the columns"),
        (lambda rows: rows[10:], "no row for 1 of the 120 test cases"),
        (lambda rows: rows.with_columns(case_id=1), "line 2: the test split has no case '1'"),
        (lambda rows: rows.with_columns(item_id=pl.lit("{x}")), "line 2: the data has no item '{x}'"),
        (lambda rows: rows.with_columns(score=float("nan")), "line 2: the score .* is not a finite"),
        (lambda rows: pl.concat([rows, rows[:1].with_columns(pl.col("rank") + 1)]), "has another rank"),
        (lambda rows: rows.filter(pl.col("rank") < 10), "too few for ndcg@10"),
        (lambda rows: rows.filter(pl.col("rank") < 6), "with drawn negatives"),
    ],
)
def test_a_file_that_would_give_a_wrong_figure_is_refused(model, spoil, message):
    with pytest.raises(OnceError, match=message):
        model.measure(spoil(model.next_ten()))
