"""The report's figures and its verdict, its pages in a real browser, and text that stays text."""

import csv
import shutil

import numpy as np
import polars as pl
import pytest
from playwright.sync_api import sync_playwright
from scipy import stats

import runs
from once.config.params import read_params
from once.evaluation import text_evidence
from once.experiments.grids import make_grid
from once.experiments.outputs import write_outputs
from once.report.render import render
from once.report.verdict import verdict
from once.runtime import text_tables
from once.workspace import paths


@pytest.fixture
def log(tmp_path):
    return runs.log(tmp_path.parent)


@pytest.fixture
def impressions(tmp_path):
    return runs.impressions(tmp_path.parent)


def visit(browser, path, width):
    """The text that shows at first, the whole text, and all that went wrong."""
    faults = []
    page = browser.new_page(viewport={"width": width, "height": 800})
    page.on("console", lambda message: faults.append(message.text))
    page.on("pageerror", faults.append)
    page.on("request", lambda request: request.url == path.as_uri() or faults.append(request.url))
    page.goto(path.as_uri())
    folded = page.inner_text("body")
    page.evaluate("document.querySelectorAll('details').forEach(part => part.open = true)")
    if page.evaluate("document.documentElement.scrollWidth") > width or page.locator("img").count():
        faults.append("the page is too wide, or holds an image")
    return folded, page.inner_text("body"), faults


def test_the_reports_of_runs_and_a_grid_open_cleanly(log, impressions, tmp_path):
    if not (chromium := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("Chromium is not on the PATH")
    grid = make_grid(["augment=none,all"], {}, within=None, swaps={})
    results = [impressions.result(cell) for cell in grid.cells]
    results[0].summary["audits"] = {}
    folder = write_outputs(paths.Workspace(tmp_path), grid, results, {}, runs.HOSTILE)
    pages = {
        log.root / "data/report/index.html": "all 100 items, less those that the user already has",
        impressions.root / "data/report/index.html": "Summarizer (CS)",
        folder / "index.html": "Gain for each dollar",
    }
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        for path, phrase in pages.items():
            for width in (1280, 375):
                folded, text, faults = visit(browser, path, width)
                assert not faults
                assert runs.HOSTILE in text and "Item-kNN" in text and phrase in text
                assert "recipe.lr" in text and "recipe.batch_size" not in folded


def test_the_gain_has_the_interval_of_a_paired_test_over_users(log):
    top_k = log.json("metrics.json")["top_k"]
    name = max(top_k["baselines"], key=lambda name: top_k["baselines"][name]["ndcg@10"])
    figures = log.summary["against_baseline"]
    assert figures["model"] == pytest.approx(top_k["test"]["ndcg@10"])
    assert figures["baseline"] == pytest.approx(top_k["baselines"][name]["ndcg@10"])

    # Each user has one case, and the variance over the two seeds comes on top.
    ours = log.table("evaluate/ranks").filter(split="test")["ndcg@10"].to_numpy().reshape(2, -1)
    worth = np.where(np.arange(100) < 10, 1 / np.log2(np.arange(2, 102)), 0)
    theirs = [worth[rank["above"] : rank["last"]].mean() for rank in log.table("baselines/ranks")[name]]
    users = stats.sem(ours.mean(axis=0) - theirs) ** 2
    seeds = stats.sem(ours.mean(axis=1)) ** 2
    freedom = (users + seeds) ** 2 / (users**2 / 119 + seeds**2)
    assert figures["gain"] == pytest.approx(ours.mean() - np.mean(theirs))
    assert figures["margin"] == pytest.approx(stats.t.ppf(0.975, freedom) * (users + seeds) ** 0.5)


def test_a_logs_page_leads_with_top_k_and_gives_the_dates(log):
    page = (log.root / "data/report/index.html").read_text("utf-8")
    top, drawn = page.split("Among 7 drawn negatives")
    lead = top.split("</section>")[0]
    assert f"is {100 * log.json('metrics.json')['top_k']['test']['ndcg@10']:.2f}%, against" in lead
    assert "95% interval over 120 users" in lead and "from <time>2021-03-04</time> to" in lead
    assert "AUC" not in top and "AUC" in drawn and "Validation nDCG@10 over the whole catalogue" in top

    summary = log.summary
    summary["metrics"]["top_k"]["tied_cases"] = 5
    summary["matches"] = False
    page = render("run.html", run=summary, seconds={})
    assert "5 of the 120 targets tie in time" in page and "Validation nDCG@10 among 7 drawn negatives" in page


def test_the_bands_part_the_test_cases(log, impressions):
    for run in (log, impressions):
        summary = run.summary
        whole = summary["against_baseline"]
        bands = [row["accuracy"] for row in summary["by_history"]]
        assert len(bands) > 1 and sum(band["cases"] for band in bands) == whole["cases"]
        assert sum(band["cases"] * band["model"] for band in bands) == pytest.approx(
            whole["cases"] * whole["model"]
        )
        for share in ("targets", "slots"):
            assert sum(row[share] for row in summary["by_popularity"]) == pytest.approx(1)
    metrics = impressions.json("metrics.json")
    assert impressions.summary["against_baseline"]["model"] == pytest.approx(metrics["test"]["auc"])

    chosen = log.table("ingest/interactions").filter(split="train").group_by("item").len()
    targets = log.table("ingest/interactions").filter(split="test").join(chosen, on="item")
    (band,) = (row for row in log.summary["by_popularity"] if row["band"] == "5 to 19")
    assert band["accuracy"]["cases"] == targets.filter(pl.col("len").is_between(5, 19)).height


def test_each_part_is_measured_by_taking_it_away(log, impressions):
    parts = log.summary["contributions"]["parts"]
    first_seed = log.json("metrics.json")["top_k"]["ndcg@10_by_seed"]["0"]
    assert parts["counts"]["with"] == parts["text"]["with"] == pytest.approx(first_seed)
    assert parts["counts"]["gain"] > parts["counts"]["margin"] > 0  # which item follows which is all there is
    assert parts["text"]["gain"] != 0

    parts = impressions.summary["contributions"]["parts"]
    assert parts["text"]["gain"] > parts["text"]["margin"] > 0
    assert parts["item_ids"]["gain"] != 0
    page = (impressions.root / "data/report/index.html").read_text("utf-8")
    assert "Needs a grid" in page and "once ablate augment=none,cs+up+cg seeds=0,1,2" in page


@pytest.mark.parametrize("as_text", [True, False])
def test_what_was_written_for_users_is_measured_on_those_who_have_it(
    impressions, tmp_path, monkeypatch, as_text
):
    run = runs.Run(shutil.copytree(impressions.root, tmp_path / "copy"))
    monkeypatch.chdir(run.root)
    monkeypatch.setattr(text_evidence, "LEAST_Z", -1e9)  # so that any text gets a weight
    run.override(recipe={"text_evidence": as_text}).run(
        "plan", "tokenize_synthetic", "train", "evaluate", "report"
    )
    parts = run.summary["contributions"]["parts"]
    assert set(parts) - {"text", "item_ids"} == ({"written"} if as_text else {"profiles", "generated"})
    part = parts["written" if as_text else "generated"]
    assert part["gain"] != 0 and part["cases"] < parts["text"]["cases"]
    assert f"{100 * part['gain']:+.2f}" in (run.root / "data/report/index.html").read_text("utf-8")


def test_the_grid_that_the_report_names_for_text_trains_on_no_text(log, tmp_path, monkeypatch):
    run = runs.Run(shutil.copytree(log.root, tmp_path / "copy"))
    monkeypatch.chdir(run.root)
    grid = make_grid(["text", "seeds=0"], read_params(), within=None, swaps={})
    run.set(**grid.cells[0].params).run("plan", "train", "evaluate", "report")
    assert "text" not in run.summary["contributions"]["parts"]
    assert not verdict(run.summary).causes  # it has learnt all the same


def test_an_example_user_has_their_held_out_item_and_a_reason_from_their_history(log):
    ranks = log.table("evaluate/ranks").filter(split="test", seed=0)
    events = pl.read_csv(log.root / "clicks.csv")
    titles = dict(pl.read_csv(log.root / "items.csv").iter_rows())
    examples = log.summary["examples"]
    assert len({example["user_id"] for example in examples}) == 4
    for example in examples:
        *history, last = events.filter(user=example["user_id"])["item"]
        (held_out,) = example["held_out"]
        assert (held_out["item_id"], held_out["rank"]) == (
            last,
            ranks.filter(user_id=example["user_id"])["rank"][0],
        )
        picks = example["picks"]
        assert [pick["held_out"] for pick in picks] == [n == held_out["rank"] for n in range(1, 6)]
        assert {pick["because"] for pick in picks} <= {titles[item] for item in history}
        assert not {pick["item_id"] for pick in picks} & set(history)


@pytest.mark.parametrize(
    ("model", "margin", "users", "headline"),
    [
        (0.75, 0.01, 100, "Yes"),
        (0.75, 0.06, 100, "Not yet"),
        (0.65, 0.06, 100, "Not yet"),
        (0.65, 0.01, 100, "No. A simple baseline"),
        (0.52, 0.01, 100, "No. It is close to chance"),
        (0.75, 0.01, 10, "There are too few"),
    ],
)
def test_the_verdict_follows_the_interval(impressions, model, margin, users, headline):
    summary = impressions.summary
    summary["against_baseline"].update(
        model=model, model_margin=0.01, baseline=0.7, gain=model - 0.7, margin=margin, users=users
    )
    said = verdict(summary)
    assert said.headline.startswith(headline) and bool(said.causes) == (model == 0.52)


def test_a_model_near_chance_gets_the_causes_that_its_figures_point_to(log):
    summary = log.summary
    chance = summary["metrics"]["top_k"]["baselines"]["random"]["ndcg@10"]
    summary["against_baseline"].update(model=chance)
    causes = " ".join(verdict(summary).causes)
    assert "a signal that training missed" in causes and "titles say little" not in causes

    summary["against_baseline"].update(baseline=chance)
    summary["distinct_titles"] = 1
    page = render("run.html", run=summary, seconds={})
    assert "Likely causes" in page and "<code>dataset.columns</code>" in page and "titles say little" in page
    assert "training missed" not in page


def test_a_cell_stays_text_in_every_table():
    cell = "=a|b\n\\input{x} 5% <i>_"
    assert "=a\\|b \\\\input{x} 5% \\<i\\>\\_" in text_tables.markdown(["h"], [[cell]])
    assert r"=a\textbar{}b \textbackslash{}input\{x\} 5\% \textless{}i\textgreater{}\_" in text_tables.latex(
        ["h"], [[cell]]
    )
    assert list(csv.reader(text_tables.as_csv(["h", "n"], [[cell, -1.5]]).splitlines(True)))[1] == [
        f"'{cell}",
        "-1.5",
    ]
    assert "007" in text_tables.terminal(["h"], [["007"]])
