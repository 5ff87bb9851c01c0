"""A grid's tables, from real runs whose figures the tests then set."""

import csv
from dataclasses import replace

import polars as pl
import pytest

import runs
from once.errors import OnceError
from once.experiments.comparison import compare
from once.experiments.grids import make_grid
from once.experiments.outputs import write_outputs
from once.experiments.published import published_figures
from once.experiments.tables import make_tables
from once.workspace import paths


def grid(words, within=None, **params):
    return make_grid(words.split(), params, within=within, swaps={})


def table(made, results, title, metrics=()):
    (found,) = (
        part for part in make_tables(made, compare(made, results, metrics), []) if part.title == title
    )
    return [dict(zip(found.header, row, strict=True)) for row in found.rows]


def test_the_best_cell_is_chosen_on_validation_and_one_seed_gives_no_p_value(tmp_path, caplog):
    caplog.set_level("INFO", "once")
    result = runs.impressions(tmp_path.parent).result
    made = grid("recipe.lr=1,2,3")
    results = [result(cell, figure) for cell, figure in zip(made.cells, (0.6, 0.7, 0.65), strict=True)]
    results[2] = replace(results[2], cases=results[2].cases.with_columns(auc=1.0))  # far the best on test
    rows = table(made, results, "Results")
    assert [row["Validation AUC"] for row in rows] == ["60.00", "70.00", "65.00"]
    assert rows[2]["Test AUC"] == "100.00"
    assert ["best on validation" in row["Remark"] for row in rows] == [False, True, False]
    assert "p" not in rows[0] and "±" not in rows[2]["Δ AUC"]

    folder = write_outputs(paths.Workspace(tmp_path), made, results, {}, "once ablate")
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


def test_generated_items_are_tested_on_new_and_warm_users_apart(tmp_path):
    run = runs.impressions(tmp_path.parent)
    made = grid("table5 model=naml")
    results = [run.result(cell) for cell in made.cells]
    for title, group in (("New users", "new_users"), ("Warm users", "warm_users")):
        figure = f"{100 * run.json('metrics.json')[group]['auc']:.2f}"
        assert [row["Test AUC"] for row in table(made, results, title)] == [figure, figure]


def test_a_gain_for_each_dollar_is_over_the_same_fields_without_the_written_one(tmp_path):
    made = grid("recipe.lr=1,2,3")
    results = [runs.impressions(tmp_path.parent).result(cell) for cell in made.cells]
    for n, fields in enumerate([["title"], ["category", "title"]]):
        results[n].summary["audits"] = {}
        results[n].summary["settings"]["dataset"]["fields"] = fields
        results[n] = replace(results[n], cases=results[n].cases.with_columns(pl.col("auc") - 0.03 + 0.01 * n))
    assert [row["Gain"] for row in table(made, results, "Gain for each dollar")] == ["+2.00"]


def test_a_log_is_compared_by_top_k(tmp_path):
    result = runs.log(tmp_path.parent).result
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
    assert [row["Test nDCG@10"] for row in (first, second)] == ["3.75 ± 0.00", "40.00 ± 0.00"]
    assert second["Δ nDCG@10"] == "-10.00 ± 0.00"
    assert "best on validation" in first["Remark"] and "a sample of 9 cases" in second["Remark"]
    assert table(made, results, "Among drawn negatives")[0]["Ranked"] == "among 7 drawn negatives"
    assert table(made, results, "Test results")[-1]["model"] == "din (on 9 cases)"


def test_a_papers_table_has_the_best_in_bold_and_marks_what_is_significant(tmp_path):
    made = grid("model=naml,nrms,a_b&c")
    results = [runs.log(tmp_path.parent).result(cell) for cell in made.cells]
    first = pl.col("user_id") == results[0].cases["user_id"][0]
    for n, figure in enumerate([pl.lit(0.9), 0.9 + 0.1 * first, pl.lit(0.95)]):
        results[n] = replace(results[n], cases=results[n].cases.with_columns(figure.alias("ndcg@10")))
    folder = write_outputs(paths.Workspace(tmp_path), made, results, {}, "once ablate", metrics=["ndcg@10"])
    latex = (folder / "tables.tex").read_text("utf-8").split("Test results")[1].split(r"\end{table}")[0]
    assert latex.splitlines()[-6:] == [
        r"\midrule",
        r"naml & 90.00 \\",
        r"nrms & 90.08 \\",
        r"a\_b\&c & \textbf{95.00}\rlap{$^\dagger$} \\",
        r"\bottomrule",
        r"\end{tabular}}",
    ]
    assert latex.count("textbf") == 1 and "Transitions &" in latex and "differs from naml" in latex
    assert "**95.00†**" in (folder / "tables.md").read_text("utf-8")
    assert 'best">95.00<sup>†' in (folder / "index.html").read_text("utf-8")


def test_a_log_is_tabulated_and_chosen_by_any_metric(tmp_path):
    made = grid("model=naml,nrms")
    run = runs.log(tmp_path.parent)

    def ranked(cell, above, last):
        ranks = run.result(cell).cases.select("seed", "case_id", "user_id", above=above, last=last)
        return replace(run.result(cell), cases=ranks, validation_cases=ranks)

    results = [ranked(made.cells[0], 1, 2), ranked(made.cells[1], 0, 4)]  # second; and tied with three
    rows = table(made, results, "Test results", ["mrr@3", "hr@1", "precision@4", "ndcg@2"])
    assert [list(row.values())[1:] for row in rows[-2:]] == [
        ["50.00", "0.00", "25.00", "63.09"],
        ["45.83†", "25.00†", "25.00", "40.77†"],
    ]
    assert [[row.best for row in compare(made, results, [metric])] for metric in ("mrr@3", "hr@1")] == [
        [True, False],
        [False, True],
    ]
    (ease,) = (row for row in table(made, results, "Test results", ["hr@20"]) if row["model"] == "EASE")
    assert ease["HR@20"] == f"{100 * run.json('metrics.json')['top_k']['baselines']['ease']['recall@20']:.2f}"
    with pytest.raises(OnceError, match="auc is not one of a log's"):
        compare(made, results, ["auc"])


def test_a_benchmark_is_known_by_its_statistics_and_its_protocol(tmp_path):
    made = grid("seeds=0,1", source="anything")

    def published(split="leave-one-out", repeats=False, cases=22_363, metrics=(), **counts):
        result = runs.log(tmp_path.parent).result(made.cells[0])
        result.summary.update(split=split, repeats=repeats)
        statistics = result.summary["statistics"]
        statistics.update({"users": 22_363, "items": 12_101, "positives": 198_502, "negatives": 0} | counts)
        statistics["splits"]["test"]["impressions"] = cases
        found = make_tables(made, compare(made, [result], metrics), [])[1]
        return {name: figures for name, *figures in found.rows if name.endswith("]")}

    assert published()["HSTU [1]"] == ["4.39", "7.88", "", ""] and "PCTM [2]" in published()
    assert published(metrics=["hr@10"])["TIGER [1]"] == ["6.48"] and not published(metrics=["mrr@10"])
    assert "BERT4Rec [1]" in published(cases=6040, users=6040, items=3416, positives=999_611)
    assert not published(split="time") and not published(repeats=True) and not published(cases=5000)
    assert not published(positives=198_501) and not published(items=12_100)


def test_the_papers_figures_stand_only_beside_the_papers_experiments(tmp_path):
    result = runs.impressions(tmp_path.parent).result

    def beside(words, overrides=None, items=65_238):
        overrides = {"dataset": {"protocol": "paper"}} | (overrides or {})
        made = grid(words, dataset="mind", llm="release", overrides=overrides)
        results = [result(cell) for cell in made.cells]
        for each in results:
            each.summary["statistics"]["items"] = items
        tables = {part.title: part for part in make_tables(made, compare(made, results), [])}
        found = tables.get("Beside the paper")
        return [row[len(made.axes) + 1 :][:3] for row in found.rows] if found else []

    metrics = runs.impressions(tmp_path.parent).json("metrics.json")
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
