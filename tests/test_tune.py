"""`once tune`, and with its one run of DVC also the top ten of `once.fit` and what DVC shows of a run."""

import json
import math

import pytest
import yaml

import once
from once.config.params import resolve
from once.data.ingested import Ingested
from once.experiments.grids import updated
from once.experiments.scratch import scratch_workspace
from once.experiments.search import Search
from once.experiments.spaces import default_space, own_space
from once.experiments.trials import Trials
from once.steps.trained import read_bundle
from once.storage.home import home
from once.testing import planted
from once.training.listeners import announce, listening
from once.training.time_limit import OutOfTimeError, time_limit
from workspace import LOOPBACK


class Hill:
    """A training whose figure peaks at a rate of 1e-2, and which can be interrupted in one call."""

    def __init__(self, interrupted=None):
        self.calls = []
        self.interrupted = interrupted

    def __call__(self, changes):
        self.calls.append(changes)
        if len(self.calls) == self.interrupted:
            raise KeyboardInterrupt
        if changes.get("recipe.width") == 1:
            raise once.OnceError("too narrow")
        value = -abs(math.log10(changes.get("recipe.lr", 1e-3)) + 2)
        for epoch in range(1, 4):
            announce({"phase": "train", "seed": 0, "epoch": epoch, "figure": value})
        return value


def searched(path, hill, word="recipe.lr=1e-5..1", seconds=math.inf, trials=12):
    search = Search(path, own_space([word]), "figure", hill)
    search.run(seconds=seconds, trials=trials)
    return search


def test_a_search_starts_from_the_present_params_prunes_and_resumes_as_if_never_stopped(tmp_path):
    whole = Hill()
    search = searched(tmp_path / "whole", whole)
    assert whole.calls[0] == {} and len(search.trials) == 12
    assert "PRUNED" in {trial.state.name for trial in search.trials}
    assert search.best.value > search.trials[0].value

    broken = Hill(interrupted=7)
    with pytest.raises(KeyboardInterrupt):
        searched(tmp_path / "broken", broken)
    searched(tmp_path / "broken", broken)
    assert broken.calls == [*whole.calls[:7], *whole.calls[6:]]


def test_a_trial_that_keeps_killing_its_process_is_given_up(tmp_path):
    log = tmp_path / "log"
    searched(log, Hill(), trials=1)
    for _ in range(2):
        written = []
        searched(log, lambda _, written=written: written.append(log.read_bytes()) or 0.0, trials=2)
        log.write_bytes(written[0])  # as a kill during the trial leaves it
    hill = Hill()
    search = searched(log, hill, trials=3)
    assert [trial.state.name for trial in search.trials] == ["COMPLETE", "FAIL", "COMPLETE"]
    assert len(hill.calls) == 1


def test_a_search_ends_with_its_time_or_its_points_and_outlives_a_failed_trial(tmp_path):
    assert len(searched(tmp_path / "late", Hill(), seconds=1e-9).finished) == 1
    hill = Hill()
    search = searched(tmp_path / "few", hill, "recipe.width=1,2,3")
    assert sorted(changes["recipe.width"] for changes in hill.calls[1:]) == [1, 2, 3]
    assert len(search.finished) == 3 and search.changes(search.best) == {}


@pytest.mark.parametrize(
    ("word", "message"),
    [
        ("recipe.lr", "neither KEY=A,B nor"),
        ("recipe.lr=1e-2..1e-4", "two rising numbers"),
        ("dataset.split=time,per-user", "cannot be searched"),
        ("seed=1,2", "cannot be searched"),
    ],
)
def test_a_bad_space_is_refused(word, message):
    with pytest.raises(once.OnceError, match=message):
        own_space([word])


@pytest.mark.parametrize("recipe", ["best", "paper"])
@pytest.mark.parametrize(("kind", "dataset"), [("log", "tables"), ("impressions", "sample")])
def test_the_default_space_holds_the_present_params_and_only_valid_ones(kind, dataset, recipe, tmp_path):
    planted.write_log(tmp_path / "raw")
    params = {
        "dataset": dataset,
        "source": str(tmp_path / "raw") if kind == "log" else None,
        "recipe": recipe,
    }
    settings = resolve(params)
    space = default_space(settings, kind)
    assert resolve(updated(params, space.changes(space.present))).learners[kind] == settings.learners[kind]
    for point in (next(space.points()), list(space.points())[-1]):
        assert resolve(updated(params, space.changes(point))).learners[kind] != settings.learners[kind]


def test_trials_share_their_replies_skip_the_test_and_judge_a_pairwise_model_among_drawn_negatives(
    tmp_path, server, monkeypatch
):
    planted.write_log(tmp_path / "raw")
    params = {"dataset": "tables", "source": str(tmp_path / "raw"), "encoder": "words", "augment": "cs"}
    params |= {"llm": "openai", "train": {"epochs": 1, "seeds": [3, 4]}, "overrides": {"llm": LOOPBACK}}
    params["overrides"]["recipe"] = {"evidence": None, "width": 16}
    pairwise = {"model": "dcn", "recipe": "paper"}
    read = set()
    cases = Ingested.cases
    epochs = []
    with scratch_workspace() as scratch, listening(epochs.append):
        trials = Trials(scratch, params, [resolve(params), resolve(params | pairwise)])
        monkeypatch.setattr(Ingested, "cases", lambda data, split: read.add(split) or cases(data, split))
        present = trials.measure({})
        assert trials.measure(pairwise) == pytest.approx(epochs[-1][trials.figure.curve])
        trained = len(epochs)
        assert trials.measure({"model": "sasrec"}) == present and len(epochs) == trained
        assert not scratch.workspace.folder("baselines").exists()
        with pytest.raises(OutOfTimeError), time_limit(0):
            trials.measure({"recipe.lr": 0.01})
        assert len(epochs) == trained and not list(home("resume").iterdir())
    assert trials.figure.curve == "validation_ndcg_among_drawn_negatives"
    assert {(epoch["phase"], epoch["seed"]) for epoch in epochs} == {("train", 3)}
    assert read == {"train", "validation"}
    assert len(server.billed) == len(planted.ITEMS)


def test_the_tuned_params_give_the_same_top_ten_in_dvc_repro_and_once_fit(workspace, tmp_path):
    planted.write_log(tmp_path / "raw")
    workspace.set(dataset="tables", source="../raw", train={"epochs": 2, "seeds": [5]})
    workspace.override(
        recipe={"lr": 1e-9, "word_lr": 1e-9, "item_id_lr": 1e-9, "evidence": None, "width": 16}
    )
    output = workspace.shell("once", "tune", "recipe.item_id_lr=0.05..0.5", "--trials", "2")
    printed, _, advice = output.partition("`dvc repro`:")
    assert "No file hash" not in printed
    kept = yaml.safe_load(advice)
    assert 0.05 <= kept["overrides"]["recipe"]["item_id_lr"] <= 0.5

    assert not workspace.set(**kept).dvc("repro") & {"train", "evaluate"}  # the winner's run is in the cache
    metrics = workspace.json("metrics.json")
    for split in ("validation", "test"):
        assert f"{metrics['top_k'][split]['ndcg@10']:.4f}" in printed

    params = yaml.safe_load(workspace.paths.params.read_text())
    del params["dataset"], params["source"]
    fitted = once.fit("../raw/items.csv", "../raw/interactions.csv", **params)
    reproduced = type(fitted)(read_bundle(workspace.paths))
    for user in fitted.user_ids[:20]:
        assert fitted.recommend(user=user, k=10) == reproduced.recommend(user=user, k=10)
    assert fitted.metrics == metrics

    shown = workspace.shell("dvc", "metrics", "show")
    assert "top_k.test.ndcg@10" in shown and max(map(len, shown.splitlines())) < 130
    plots = json.loads(workspace.shell("dvc", "plots", "show", "--json"))
    assert not plots.get("errors")
    curves = {name.removeprefix("data/curves/plots/metrics/seed-5/") for name in plots["data"]}
    assert {"metrics.json", "train/validation_auc_among_drawn_negatives.tsv", "final_fit/loss.tsv"} < curves
