"""A grid's tables, from real runs whose figures the tests then set."""

import csv
from copy import deepcopy
from dataclasses import replace

import polars as pl
import pytest

from once.experiments.comparison import compare
from once.experiments.grids import make_grid
from once.experiments.outputs import write_outputs
from once.experiments.published import published_figures
from once.experiments.runner import Result
from once.experiments.tables import make_tables
from once.report.render import render
from once.workspace import paths


def run(workspace):
    """A function that gives the run's result under a cell's name, with another validation figure."""
    workspace.override(recipe={"width": 8}).run(*workspace.stages)
    summary = workspace.json("data/report/summary.json")
    impressions = workspace.table("evaluate/impressions")

    def result(cell, validation=0.5):
        own = deepcopy(summary)
        own["metrics"]["validation"]["auc"] = validation
        if "top_k" not in own["metrics"]:
            return Result(cell, "name", own, impressions, impressions, {})
        ranks = workspace.table("evaluate/ranks")
        test, validation = (ranks.filter(split=split) for split in ("test", "validation"))
        return Result(cell, "name", own, impressions, test, {}, validation)

    return result


def grid(words, within=None, **params):
    return make_grid(words.split(), params, within=within, swaps={})


def table(made, results, title):
    (found,) = (part for part in make_tables(made, compare(made, results), []) if part.title == title)
    return [dict(zip(found.header, row, strict=True)) for row in found.rows]


def test_the_best_cell_is_chosen_on_validation_and_one_seed_gives_no_p_value(workspace, caplog):
    caplog.set_level("INFO", "once")
    result = run(workspace)
    made = grid("recipe.lr=1,2,3")
    results = [result(cell, figure) for cell, figure in zip(made.cells, (0.6, 0.7, 0.65), strict=True)]
    results[2] = replace(results[2], cases=results[2].cases.with_columns(auc=1.0))  # far the best on test
    rows = table(made, results, "Results")
    assert [row["Validation AUC"] for row in rows] == ["60.00", "70.00", "65.00"]
    assert rows[2]["Test AUC"] == "100.00"
    assert ["best on validation" in row["Remark"] for row in rows] == [False, True, False]
    assert "p" not in rows[0] and "±" not in rows[2]["Δ AUC"]

    folder = write_outputs(paths.Workspace(workspace.root), made, results, {}, "once ablate")
    assert "Best on validation: 2 (AUC 70.00" in caplog.text
    records = csv.DictReader((folder / "results.csv").read_text().splitlines())
    assert [(row["validation_auc"], row["best"], row["difference_p"]) for row in records] == [
        ("0.6", "0", ""),
        ("0.7", "1", ""),
        ("0.65", "0", ""),
    ]

    # Each group has its own best, and a cell with other held-out data does not compete.
    made = grid("model=naml,nrms recipe.lr=1,2,3", within="model")
    figures = (0.6, 0.7, 0.9, 0.8, 0.7, 0.6)
    results = [result(cell, figure) for cell, figure in zip(made.cells, figures, strict=True)]
    results[2].summary["test_set"] = "another"
    assert [row.result.cell.label for row in compare(made, results) if row.best] == ["naml, 2", "nrms, 1"]

    twice = pl.concat([results[0].cases, results[0].cases.with_columns(pl.col("seed") + 1)])
    rows = table(made, [replace(each, cases=twice) for each in results], "Results")
    assert [row["p"] for row in rows] == ["", "1.000", "", "", "1.000", "1.000"]


def test_a_log_is_reported_and_compared_by_top_k(workspace):
    result = run(workspace.with_own_tables().override(dataset={"negatives": 7}))
    top_k = workspace.json("metrics.json")["top_k"]
    page = (workspace.root / "data/report/index.html").read_text("utf-8")
    top, drawn = page.split("<h2>Among 7 drawn negatives</h2>")
    assert f"{100 * top_k['test']['ndcg@10']:.2f}" in top and "Transitions" in top and "EASE" in top
    assert "AUC" not in top and "AUC" in drawn
    assert "Validation nDCG@10 over the whole catalogue" in drawn

    summary = workspace.json("data/report/summary.json")
    summary["metrics"]["top_k"]["tied_cases"] = 5
    summary["matches"] = False
    page = render("run.html", run=summary, seconds={})
    assert f"5 of the {top_k['test']['cases']} targets tie in time" in page
    assert "Validation nDCG@10 among 7 drawn negatives" in page

    # The second cell ranked only a sample, on which it is the worse, though its mean is the higher.
    made = grid("model=naml,din")
    whole, sample = (result(cell, auc) for cell, auc in zip(made.cells, (0.6, 0.9), strict=True))
    sampled = pl.col("case_id").is_in([*whole.cases["case_id"][:9], *whole.validation_cases["case_id"][:9]])

    def scored(result, figure, kept=True):
        tables = {name: getattr(result, name) for name in ("cases", "validation_cases")}
        return replace(
            result,
            **{
                name: rows.filter(kept).with_columns(figure.alias("ndcg@10")) for name, rows in tables.items()
            },
        )

    results = [scored(whole, 0.5 * sampled), scored(sample, pl.lit(0.4), sampled)]
    sample.summary["metrics"]["top_k"]["test"]["cases"] = 9
    first, second = table(made, results, "Results over the whole catalogue")
    assert float(first["Test nDCG@10"]) < float(second["Test nDCG@10"]) and second["Δ nDCG@10"] == "-10.00"
    assert "best on validation" in first["Remark"] and "a sample of 9 cases" in second["Remark"]
    assert table(made, results, "Among drawn negatives")[0]["Ranked"] == "among 7 drawn negatives"


def test_the_papers_figures_stand_only_beside_the_papers_experiments(workspace):
    result = run(workspace)

    def beside(words, overrides=None, items=65_238):
        overrides = {"dataset": {"protocol": "paper"}} | (overrides or {})
        made = grid(words, dataset="mind", llm="release", overrides=overrides)
        results = [result(cell) for cell in made.cells]
        for each in results:
            each.summary["statistics"]["items"] = items
        tables = {part.title: part for part in make_tables(made, compare(made, results), [])}
        found = tables.get("Beside the paper")
        return [row[len(made.axes) + 1 :][:3] for row in found.rows] if found else []

    metrics = workspace.json("metrics.json")
    new, warm = (f"{100 * metrics[group]['auc']:.2f}" for group in ("new_users", "warm_users"))
    assert beside("table5 model=nrms method=cg") == [["new", new, "59.88"], ["warm", warm, "63.61"]]
    assert [row[2] for row in beside("table4 encoder=bert-base")] == ["65.10", "62.94"]
    assert not beside("table4 model=nrms")  # the paper's are of NAML
    assert not beside("table4 tune.layers=2")
    assert not beside("table4", items=96)
    for overrides in ({"recipe": {"lr": 1e-2}}, {"encoder": {"model": "a/b"}}, {"dataset": {}}):
        assert not beside("table4", overrides)


@pytest.mark.parametrize("name", ["table2", "table4"])
def test_a_published_row_tunes_the_layers_that_gave_its_figure(name):
    """The paper's Table 3 gives every depth's figures, and its other tables repeat some of them."""
    checked = 0
    for dataset in ("mind", "goodreads"):
        for cell in grid(name, dataset=dataset).cells:
            params = cell.params
            as_in_table3 = params["tune"]["lora"] == (dataset == "mind") and params["augment"] == "none"
            if params["encoder"] != "words" and as_in_table3:
                depth = f"{params['model']}, {params['encoder']} tuning {params['tune']['layers']}"
                assert (
                    published_figures()[name, dataset, cell.row]
                    == published_figures()["table3", dataset, depth]
                )
                checked += 1
    assert checked == {"table2": 24, "table4": 4}[name]
