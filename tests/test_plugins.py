"""Parts and presets of a workspace's own."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import once
from once.config.params import resolve
from once.errors import OnceError
from once.steps.planning import make_plans, plan_files
from once.testing import check_model

EXAMPLE = Path(__file__).parents[1] / "docs/examples/gru.py"
GRU = {"history_encoder": {"_target_": "gru.Gru", "depth": 2}}


@pytest.fixture(autouse=True)
def forget_plugins(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield
    sys.modules.pop("gru", None)


def test_the_docs_example_trains_reruns_when_edited_and_serves(workspace, tmp_path):
    plugin = Path(shutil.copy(EXAMPLE, workspace.root))
    assert "train" in workspace.set(recipe="paper").override(model=GRU).dvc("repro", "train")
    plugin.write_text(plugin.read_text() + "# a remark\n")
    assert workspace.dvc("repro", "train") == set()
    plugin.write_text(plugin.read_text().replace("- 1, None]", "- 1, None] * 2"))
    assert "gru.py has changed" in workspace.shell("once", "export", "model", fails=True)
    assert workspace.dvc("repro", "train") == {"train"}

    here = json.loads(workspace.shell("once", "recommend", "--user", "U1", "--json"))
    workspace.shell("once", "export", str(tmp_path / "model"))
    with pytest.raises(OnceError, match=r"needs gru\.Gru, which is not part of once"):
        once.load(tmp_path / "model")
    assert "gru" not in sys.modules
    command = [
        sys.executable,
        "-m",
        "once",
        "recommend",
        "--model",
        "model",
        "--trust",
        "--user",
        "U1",
        "--json",
    ]
    exported = json.loads(subprocess.check_output(command, cwd=tmp_path))
    assert exported == [item | {"score": pytest.approx(item["score"], abs=1e-6)} for item in here]

    plugin.write_text(EXAMPLE.read_text())
    sys.path.insert(0, str(workspace.root))
    with pytest.raises(OnceError, match="finds another module of that name"):
        once.load(tmp_path / "model", trusted=True)


def test_the_contract_passes_the_example_and_fails_a_part_that_reads_padding(tmp_path):
    params = {"recipe": "paper", "overrides": {"model": GRU}}
    check_model(params, root=EXAMPLE.parent)
    del sys.modules["gru"]
    sys.path.insert(0, str(tmp_path))
    careless = EXAMPLE.read_text().replace(
        "states[query.history.offsets[1:] - 1, None]", "self.gru(padded)[0][:, -1:]"
    )
    (tmp_path / "gru.py").write_text(careless)
    with pytest.raises(AssertionError, match="batch company changes a score"):
        check_model(params, kinds=["impressions"], root=tmp_path)


def test_a_workspaces_presets_are_found(tmp_path):
    root = tmp_path / "my work, mine"
    files = {
        "model/wide": "defaults: [miner, _self_]\nhistory_encoder: few",
        "history_encoder/few": "_target_: once.models.history.PolyAttention\ninterests: 3",
        "recipe/slow": "defaults: [paper, _self_]\nlr: 1e-5",
    }
    for name, text in files.items():
        (root / "presets" / name).parent.mkdir(parents=True)
        (root / f"presets/{name}.yaml").write_text(text)
    settings = resolve({"model": "wide", "recipe": "slow"}, root)
    assert (settings.model.name, settings.model.history_encoder["interests"]) == ("wide", 3)
    assert (settings.recipe.lr, settings.recipe.width) == (1e-5, 64)
    (root / "presets/model/naml.yaml").write_text("")
    with pytest.raises(OnceError, match="name of a built-in preset"):
        resolve({}, root)


def test_a_parts_own_setting_reruns_training_alone():
    plain, fewer = (
        plan_files(resolve({"model": "miner", "augment": "none", "encoder": "words", "overrides": overrides}))
        for overrides in ({}, {"model.history_encoder.interests": 8})
    )
    assert {stage for stage in plain if plain[stage] != fewer[stage]} == {"train", "report"}


def test_an_edit_to_a_part_is_evaluated_again_even_if_it_trains_the_same(tmp_path):
    plugin = Path(shutil.copy(EXAMPLE, tmp_path))
    settings = resolve({"augment": "none", "encoder": "words", "overrides": {"model": GRU}}, tmp_path)
    before = plan_files(settings, tmp_path)["evaluate"]
    plugin.write_text(plugin.read_text() + "EDITED = True\n")
    assert plan_files(settings, tmp_path)["evaluate"] != before


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"model.history_encoder": "gru"}, "gru is not one of: additive, .*_target_"),
        ({"model.history_encoder.depth": 2}, "model.history_encoder.depth is not one of: heads"),
        ({"model.history_encoder.heads": 7}, "heads is 7, which does not divide"),
        ({"model.history_encoder._target_": "nowhere.Gru"}, "nowhere.Gru cannot be imported"),
        (
            {"model.history_encoder._target_": "once.models.interaction.Dot"},
            "not a subclass of .*HistoryEncoder",
        ),
        (
            {"model.interaction": {"_target_": "once.models.interaction.Dot", "depth": 1}},
            "has no setting depth",
        ),
        ({"model.history_encoder": "poly_attention"}, "gives several vectors"),
        ({"model.interaction": "deep", "recipe.temperature": None}, "needs one vector for a user"),
        ({"recipe.in_batch": False}, "prefixes needs recipe.in_batch"),
    ],
)
def test_a_part_that_cannot_work_stops_the_plan(overrides, message):
    with pytest.raises(OnceError, match=message):
        make_plans(resolve({"model": "nrms", "augment": "none", "encoder": "words", "overrides": overrides}))


def test_the_released_keys_choose_their_parts():
    def recipe(name, **overrides):
        chosen = resolve({"recipe": name, "overrides": {"recipe": overrides}}).recipe
        return chosen.scorer, chosen.objective, chosen.item_embedding

    assert recipe("paper", temperature=0.2, in_batch=True, item_id_lr=0.1) == recipe("best")
    assert recipe("best", temperature=None, in_batch=False, prefixes=False, item_id_lr=None) == recipe(
        "paper"
    )
    assert recipe("best") != recipe("paper")
