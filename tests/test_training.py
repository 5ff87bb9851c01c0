"""Training and evaluation, with the stages run in this process."""

import numpy as np
import polars as pl
import pytest
import torch
from safetensors.torch import load_file
from sklearn.metrics import roc_auc_score

from once.encoders.dire import AttentionFusion
from once.errors import OnceError
from once.models import index
from once.steps import trained
from once.storage.home import home
from once.training import loop
from once.training.network import Network

STEPS = 8  # in an epoch of the sample, at 64 clicks each


def split(workspace, name):
    return trained.read_data(workspace.paths, trained.read_manifest(workspace.paths)).cases(name)


@pytest.mark.parametrize("recipe", ["paper", "best"])
def test_the_sample_is_learnt(workspace, recipe):
    metrics = workspace.set(recipe=recipe, train={"epochs": 8}).run().json("metrics.json")
    assert metrics["test"]["auc"] > 0.65 > metrics["baselines"]["popularity"]["auc"]


def test_metrics_are_those_of_the_predictions(workspace):
    metrics = workspace.set(train={"epochs": 1, "seeds": [3, 4]}).run().json("metrics.json")
    table = workspace.table("evaluate/predictions")
    assert table.columns == ["seed", "impression_id", "item_id", "label", "score"]
    aucs = [
        roc_auc_score(rows["label"], rows["score"]) for _, rows in table.group_by("seed", "impression_id")
    ]
    assert metrics["test"]["auc"] == pytest.approx(np.mean(aucs))
    assert metrics["test"]["impressions"] == len(aucs) / 2 == 300
    assert (metrics["new_users"]["impressions"], metrics["warm_users"]["impressions"]) == (48, 252)
    assert not table.filter(seed=3)["score"].equals(table.filter(seed=4)["score"])
    assert workspace.run("evaluate").json("metrics.json") == metrics


def test_one_class_impressions_are_counted_and_left_out(workspace):
    impressions = workspace.run().table("ingest/cases")
    unclicked = pl.when(split="test", case_id="1").then(pl.col("labels") * 0).otherwise("labels")
    impressions.with_columns(labels=unclicked).write_parquet("data/ingest/cases.parquet")
    figures = workspace.run("evaluate").json("metrics.json")["test"]
    assert (figures["impressions"], figures["one_class"]) == (299, 1)


@pytest.mark.parametrize("encoder", ["words", "llama"])
@pytest.mark.parametrize("recipe", ["paper", "best"])
def test_each_augmentation_changes_the_scores(workspace, server, llama, encoder, recipe):
    workspace.set(encoder=llama if encoder == "llama" else encoder, recipe=recipe)
    workspace.override(recipe={"text_evidence": False})  # under which useless text changes nothing
    scores = [
        workspace.set(augment=name).run().scores() for name in ("none", "cs", "up", "cg", "up_cg", "none")
    ]
    assert np.array_equal(scores[0], scores.pop())
    for n, one in enumerate(scores):
        assert all(np.abs(one - other).max() > 1e-4 for other in scores[:n])


def test_a_profile_reaches_its_own_users_scores_alone(workspace, server):
    before = workspace.set(augment="up", recipe="paper").run().scores()
    profiles, test = workspace.table("profile/profiles"), split(workspace, "test")
    profiles[1:].write_parquet("data/profile/profiles.parquet")
    changed = np.abs(workspace.run("evaluate").scores() - before) > 1e-6
    assert set(test.at.user[test.shown.rows[changed]]) == {profiles["user"][0]}


def test_generated_items_join_new_histories_and_are_never_candidates(workspace, server):
    workspace.set(augment="cg", recipe="paper").run()
    real = workspace.table("ingest/items").height
    for name in ("train", "validation", "test"):
        impressions = split(workspace, name)
        history = impressions.users.history
        added = history.with_values(history.values >= real).sums()
        assert np.array_equal(added, 2 * (impressions.new & (history.lengths > 0)))
        assert impressions.shown.values.max() < real


@pytest.mark.parametrize("recipe", ["paper", "best"])
def test_batch_company_changes_no_score(workspace, server, monkeypatch, recipe):
    together = workspace.set(augment="up+cg", recipe=recipe).run().scores()
    monkeypatch.setattr(index, "VALUES_PER_CALL", 1)
    np.testing.assert_allclose(workspace.run("evaluate").scores(), together, atol=1e-5)


def test_a_step_encodes_each_item_once(workspace, llama, monkeypatch):
    calls, forward = [], AttentionFusion.forward
    monkeypatch.setattr(
        AttentionFusion, "forward", lambda self, items, _: calls.append(items) or forward(self, items)
    )
    workspace.set(encoder=llama, recipe="paper").run()
    assert len(calls) == STEPS + 2  # then validation, and the item table
    assert all(len(set(items)) == len(items) for items in calls)


def test_early_stopping_keeps_the_best_epoch(workspace):
    workspace.set(recipe="paper", train={"epochs": 60}).override(recipe={"lr": 0.03}).run()
    curve = pl.read_csv("data/train/validation_auc/seed-0.csv")["validation_auc"]
    assert curve.arg_max() == len(curve) - 3 < 50
    assert workspace.json("metrics.json")["validation"]["auc"] == pytest.approx(curve.max())


@pytest.mark.parametrize(("recipe", "steps_before_the_crash"), [("paper", 3), ("paper", 11), ("best", 11)])
def test_a_resumed_run_ends_with_an_unbroken_runs_weights(
    workspace, llama, monkeypatch, recipe, steps_before_the_crash
):
    workspace.set(encoder=llama, recipe=recipe, train={"epochs": 2}).override(recipe={"batch_size": 64}).run()
    unbroken, curve = load_file("data/train/seed-0.safetensors"), pl.read_csv("data/train/loss/seed-0.csv")
    steps, loss = [], Network.forward

    def crash_once(*arguments, **options):
        steps.append(1)
        if len(steps) == steps_before_the_crash + 1:
            raise KeyboardInterrupt
        return loss(*arguments, **options)

    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(loop, "SAVING_SHARE", np.inf)
    monkeypatch.setattr(Network, "forward", crash_once)
    with pytest.raises(KeyboardInterrupt):
        workspace.run("train")
    workspace.run("train")
    assert len(steps) == 2 * STEPS + 1
    torch.testing.assert_close(load_file("data/train/seed-0.safetensors"), unbroken, atol=0, rtol=0)
    assert pl.read_csv("data/train/loss/seed-0.csv").equals(curve)
    assert not any(home("resume").iterdir())


def test_best_ranks_an_empty_history_by_the_prior_alone(workspace):
    scores, test = workspace.set(train={"epochs": 2}).run().scores(), split(workspace, "test")
    weights, slots = (
        load_file("data/train/seed-0.safetensors"),
        test.users.history.lengths[test.shown.rows] == 0,
    )
    prior = torch.nn.functional.normalize(weights["items"]) @ weights["recommender.item_prior"]
    np.testing.assert_allclose(scores[slots], prior.numpy()[test.shown.values[slots]], atol=1e-5)


@pytest.mark.parametrize("seconds", [0, 60])
def test_divergence_is_an_error(workspace, monkeypatch, seconds):
    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", seconds)
    with pytest.raises(OnceError, match="diverged"):
        workspace.set(recipe="paper").override(recipe={"lr": 1e30}).run()
