"""What real DVC runs again after each kind of edit."""

import json
import shutil
from pathlib import Path

import tiny
from once.data.sets.sample import write_sample

ROOT = Path(__file__).parents[1]
MODEL = {"cache", "cache_synthetic", "train", "evaluate"}


def states(workspace):
    return tuple(path.read_bytes() for path in sorted(workspace.root.glob("data/cache/shard-*.npy")))


def test_augmentation_reruns_only_what_it_affects(workspace, server, llama):
    workspace.set(encoder=llama, tune={"layers": 0})
    assert workspace.dvc("repro") == set(workspace.stages) - {"plan"}
    assert workspace.dvc("repro") == set()
    assert workspace.override(recipe={"lr": 1e-2}).dvc("repro") == {"train", "evaluate", "report"}
    assert workspace.set(augment="up").dvc("repro") & MODEL == {"cache_synthetic", "train", "evaluate"}
    assert workspace.set(augment="cg").dvc("repro") & MODEL == {"cache_synthetic", "train", "evaluate"}

    plain = states(workspace)
    workspace.set(augment="cs").dvc("repro", "cache")
    summarized, billed = states(workspace), len(server.billed)
    assert summarized != plain
    workspace.set(augment="none").dvc("repro", "cache")
    assert states(workspace) == plain
    # Without DVC's run cache, it is the journal that saves the requests.
    assert "summarize" in workspace.set(augment="cs").dvc("repro", "--no-run-cache", "tokenize")
    workspace.dvc("repro", "cache")
    assert (states(workspace), len(server.billed)) == (summarized, billed)

    workspace.dvc("repro")
    plots = json.loads(workspace.shell("dvc", "plots", "show", "--json"))
    curves = ("validation_auc", "validation_ndcg", "loss")
    live = {f"data/curves/plots/metrics/seed-0/train/{curve}.tsv" for curve in curves}
    assert set(plots["data"]) == {*live, "metrics.json"}
    assert not plots.get("errors")


def test_old_states_are_never_reused(workspace, tmp_path):
    model, raw = tiny.save_model(tmp_path / "model", "llama"), tmp_path / "raw files"
    write_sample(raw)
    workspace.set(dataset="mind", source=raw, encoder=model)

    def edit_a_title():
        for path in raw.glob("*/news.tsv"):
            path.write_text(path.read_text().replace("Late header", "Last header"))

    seen = set()
    for edit in (
        lambda: None,
        lambda: workspace.override(concator={"opening": "A {noun}."}),
        lambda: tiny.save_model(model, "llama", seed=1),
        lambda: workspace.set(tune={"layers": 0}),
        edit_a_title,
    ):
        edit()
        assert "cache" in workspace.dvc("repro", "cache")
        assert states(workspace) not in seen
        seen.add(states(workspace))

    workspace.dvc("repro")
    moved = {"source": shutil.copytree(raw, tmp_path / "copy"), "encoder": model.rename(tmp_path / "renamed")}
    shutil.rmtree(raw)
    assert workspace.set(**moved).dvc("repro") == set()


def test_experiments_honour_both_hand_edits_and_set_param(workspace, tmp_path):
    write_sample(tmp_path / "raw")
    workspace.set(dataset="mind", source="../raw").dvc("repro")
    workspace.commit()
    workspace.set(recipe="paper")
    assert workspace.dvc("exp", "run", "-S", "train.epochs=2", "-S", "+overrides.recipe.lr=1e-2") == {
        "train",
        "evaluate",
        "report",
    }
    plan = workspace.json("data/plan/train.json")["settings"]
    recipe = plan["learners"]["impressions"]["recipe"]
    assert (plan["epochs"], recipe["lr"], recipe["width"]) == (2, 0.01, 64)

    # In a temporary copy, a relative source still means the same folder.
    workspace.dvc("exp", "run", "--temp", "--name", "short", "-S", "+overrides.dataset.history=2")
    assert "short" in workspace.shell("dvc", "exp", "list")


def test_the_code_in_the_current_directory_wins(workspace):
    before = workspace.run("plan").json("data/plan/tokenize.json")
    for root in ("pipeline", "stages"):
        shutil.copytree(ROOT / root, workspace.root / root)
    with (workspace.root / "pipeline/once/dire/concator.py").open("a") as file:
        file.write("EDITED = True\n")
    ingest = workspace.json("data/plan/ingest.json")
    workspace.dvc("repro", "plan")
    assert workspace.json("data/plan/tokenize.json")["code"] != before["code"]
    assert workspace.json("data/plan/ingest.json") == ingest


def test_a_mistake_gets_one_message(workspace):
    output = workspace.set(model="nalm").shell("dvc", "repro", fails=True)
    assert "once: params.yaml: model: nalm is not one of" in output


def test_init_commits_a_workspace_and_overwrites_nothing(workspace):
    (workspace.root / "new").mkdir()
    (workspace.root / "new/notes.txt").write_text("mine")
    workspace.shell("once", "init", "new")
    assert workspace.shell("git", "-C", "new", "status", "--short") == "?? notes.txt\n"
    assert "already has dvc.yaml" in workspace.shell("python", "-m", "once", "init", "new", fails=True)
