"""`once ablate`, with real DVC and git."""

import csv
import json
import re
import shutil
from pathlib import Path

import polars as pl
import pytest

from once.config.params import choices, resolve
from once.errors import OnceError
from once.experiments.grids import SMALL, make_grid
from once.experiments.published import published_figures
from once.genre.journal.exports import read_replies
from once.steps.planning import make_plans
from workspace import Workspace


def grid(*words, swaps=None, **params):
    return make_grid(words, params, within=None, swaps=swaps or {})


def results(workspace):
    newest = max(workspace.root.glob("data/ablate/*/results.csv"), key=lambda path: path.stat().st_mtime)
    return list(csv.DictReader(newest.read_text().splitlines()))


@pytest.mark.parametrize("name", choices("grids"))
def test_every_cell_of_a_named_grid_passes_plan(name):
    cells = grid(name, llm="openai").cells
    # With --small, one cell for each encoder and depth.
    small = [swapped for cell in cells if (swapped := cell.swapped(SMALL)) != cell]
    cells += {(cell.params["encoder"], str(cell.params["tune"])): cell for cell in small}.values()
    settings = [resolve(cell.params) for cell in cells]
    assert {each.recipe.name for each in settings} == {"best" if name in ("ingredients", "text") else "paper"}
    plans = map(make_plans, settings)
    distinct = {json.dumps([part.model_dump(mode="json") for part in plan.values()]) for plan in plans}
    assert len(distinct) == len(cells) > 1


def test_every_published_figure_belongs_to_a_cell():
    labels = {(name, cell.label) for name in choices("grids") for cell in grid(name).cells}
    assert {(name, label) for name, _, label in published_figures()} <= labels
    assert published_figures()["table4", "goodreads", "llama-7b, lora"]["all"]["auc"] == 0.75
    assert grid("table2", "seeds=0,1", "method=cs").as_published
    assert not grid("table2", "recipe.lr=1e-2").as_published and not grid("table2", swaps=SMALL).as_published


def test_the_papers_settings_follow_each_cells_data_set():
    cells = grid("table2", "model=naml", "method=llama-13b", "dataset=mind,goodreads,sample").cells
    assert [cell.params["tune"] for cell in cells] == [
        {"layers": 0, "lora": True},
        {"layers": 1, "lora": False},
        {"layers": 2, "lora": True},
    ]
    assert [resolve(cell.params).recipe.lr for cell in cells] == [1e-3, 1e-4, 1e-3]
    assert {cell.params["encoder"] for cell in grid("table6", "model=plmnr", "method=cs").cells} == {
        "bert-base"
    }


def test_a_free_grid_is_the_product_of_its_lists():
    cells = grid(
        "model=naml,din",
        "recipe.lr=1e-4,1e-3",
        "seeds=1,2",
        "tune.layers=0",
        train={"epochs": 3},
        overrides=None,
    ).cells
    settings = [resolve(cell.params) for cell in cells]
    assert [(each.model.name, each.recipe.lr) for each in settings] == [
        (model, lr) for model in ("naml", "din") for lr in (1e-4, 1e-3)
    ]
    assert all((each.train.seeds, each.train.epochs, each.tune.layers) == ([1, 2], 3, 0) for each in settings)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("table9", "neither KEY=A,B nor one of"),
        ("modle=a,b", "modle is not one of"),
        ("model=a,a", "different values"),
        ("model=[a", "not a list"),
        ("model.history_encoder.heads=2,4 model.history_encoder=fastformer", "cannot be set, since"),
        ("model.history_encoder=fastformer,additive model.history_encoder.heads=2", "cannot be set, since"),
        ("table2 encoder=minilm", "axis method sets encoder"),
        ("table2 method=sc", "method=sc is not one of: original, bert-base"),
        ("seeds=0 train.seeds.first=1", "train.seeds.first cannot be set"),
    ],
)
def test_a_mistake_is_named(words, message):
    with pytest.raises(OnceError, match=message):
        grid(*words.split())


def test_a_swap_must_match_a_cell_and_shows_in_its_label():
    assert grid("table4", swaps={"llama-7b": "minilm"}).cells[-1].label == "minilm, full"
    with pytest.raises(OnceError, match="no cell has that encoder"):
        grid("table4", swaps={"llama7b": "minilm"})


def test_a_grid_shares_its_work_outlives_a_failed_cell_and_resumes(workspace, server, llama):
    workspace.set(encoder=llama, tune={"layers": 0}, recipe="paper").override(recipe={"width": 16}).commit()
    params = (workspace.root / "params.yaml").read_bytes()
    command = ("once", "ablate", "augment=none,cs", "recipe.lr=1e-3,1e30", "seeds=0,1")
    assert "4 to run" in workspace.shell(*command, "--dry-run") and not server.arrivals

    output = workspace.shell(*command, fails=True)
    assert output.index("total") < output.index("[1/4]")  # the cost comes first
    assert output.count("training diverged") == 2 and "2 of 4 cells failed" in output
    assert len(re.findall(r"cache: 100%.*\n", output)) == 2 and len(server.billed) == 96
    baseline, other = results(workspace)
    assert (baseline["remark"], baseline["seed_count"], other["augment"]) == ("baseline", "2", "cs")
    assert float(other["difference_mean"]) == pytest.approx(float(other["auc"]) - float(baseline["auc"]))
    assert 0 < float(other["difference_p"]) <= 1 and float(other["usd"]) == pytest.approx(server.usd)
    assert (workspace.root / "params.yaml").read_bytes() == params
    assert not workspace.shell("git", "status", "--short")

    assert len(read_replies(workspace.root / "data/replies")) == 96
    (latex,) = (path.read_text() for path in workspace.root.glob("data/ablate/*/tables.tex"))
    assert "synthetic sample" in latex and "Failed, and left out: none, 1.0e+30" in latex

    shown = list(csv.DictReader(workspace.shell("dvc", "exp", "show", "--csv").splitlines()))
    (row,) = (row for row in shown if row["Experiment"] == other["experiment"])
    assert (row["augment"], float(row["test.auc"])) == ("cs", pytest.approx(float(other["auc"])))
    workspace.shell("dvc", "exp", "apply", other["experiment"])
    assert workspace.dvc("repro") == set()
    workspace.commit()
    assert "2 done, 0 to run" in workspace.shell("once", "ablate", "augment=none,cs", "seeds=0,1")


def test_a_grid_in_a_subfolder_runs_an_uncommitted_part_and_pairs_only_equal_test_sets(workspace, tmp_path):
    shutil.move(workspace.root / ".git", tmp_path)
    Workspace(tmp_path).shell("git", "add", workspace.root.name)
    workspace.shell("git", "commit", "--all", "--message", "a subfolder")
    workspace.override(recipe={"width": 16})
    shutil.copy(Path(__file__).parents[1] / "docs/examples/gru.py", workspace.root)
    (workspace.root / "presets/model").mkdir(parents=True)
    (workspace.root / "presets/model/mine.yaml").write_text(
        "defaults: [naml, _self_]\nhistory_encoder: {_target_: gru.Gru}"
    )
    (workspace.root / "hub.lock").write_text(f"some/model: {'a' * 40}\n")
    (workspace.root / "private.py").write_text("")
    output = workspace.with_own_tables().shell("once", "ablate", "model=mine", "dataset.negatives=3,5")
    assert "Results over the whole catalogue" in output and "among 5 drawn negatives" in output
    rows = results(workspace)
    assert [(row["remark"], row["difference_mean"], row["compared_by"]) for row in rows] == [
        ("baseline", "", "top_k.ndcg@10"),
        ("another test set", "", "top_k.ndcg@10"),
    ]
    (ref,) = workspace.shell(
        "git", "for-each-ref", "--format=%(refname)", f"**/{rows[0]['experiment']}"
    ).split()
    files = workspace.shell("git", "ls-tree", "-r", "--name-only", ref).splitlines()
    assert {"gru.py", "presets/model/mine.yaml", "hub.lock"} <= set(files) and "private.py" not in files
    metrics = json.loads(workspace.shell("git", "show", f"{ref}:./metrics.json"))
    assert float(rows[0]["top_k.ndcg@10"]) == pytest.approx(metrics["top_k"]["test"]["ndcg@10"])

    # A model of the user's own, which scores every item alike.
    workspace.set(model="mine").override(dataset={"negatives": 3}).shell("once", "cases", "cases")
    cases, items = (pl.read_parquet(workspace.root / f"cases/{name}.parquet") for name in ("test", "items"))
    scores = cases.join(items, how="cross").select("case_id", "item_id", score=1)
    scores.write_parquet(workspace.root / "flat.parquet")
    assert "1 done" in workspace.shell("once", "ablate", "--scores", "flat.parquet", "--metric", "HR@5")
    ours, own = results(workspace)
    assert (own["own_model"], own["against"], own["compared_by"]) == (
        "flat",
        ours["experiment"],
        "top_k.hr@5",
    )
    assert float(own["top_k.hr@5"]) == pytest.approx((5 / (70 - cases["exclude"].list.len())).mean())


def test_one_cap_holds_for_the_whole_grid(workspace, server, monkeypatch):
    workspace.set(augment="cs").override(llm={"price": {"input": 50, "output": 50}}, recipe={"width": 16})
    workspace.dvc("repro", "ingest")
    command = ("once", "ablate", "llm.temperature=0.1,0.2,0.3")
    assert "Nothing was sent" in workspace.shell(*command, fails=True) and not server.arrivals

    workspace.run("summarize")
    one, billed = workspace.json("data/summarize/audit.json")["usd"], len(server.billed)
    monkeypatch.setenv("ONCE_BUDGET_USD", str(1.5 * one))
    assert "1 of 3 cells failed" in workspace.shell(*command, fails=True)  # one is paid for, and one fits
    assert 2 * billed <= len(server.billed) <= 2.5 * billed
