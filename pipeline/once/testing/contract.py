"""Run the stages on a planted signal, and check what must hold for every model."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.parquet as pq

import once
from once.config.composition import nested
from once.experiments.scratch import Scratch, scratch_workspace
from once.serving.export import write_export
from once.steps.trained import read_bundle
from once.storage.disk import read_json
from once.testing import planted
from once.workspace.paths import Workspace

DEFAULTS = {
    "augment": "none",
    "encoder": "words",
    "tune": {"layers": 0},
    "train": {"epochs": 8, "seeds": [0]},
}
SMALL = {"width": 32, "batch_size": 64, "lr": 3e-3, "patience": 9}
LEAST_AUC = 0.9
CHECKED_USERS = 20


def check_model(
    params: Mapping[str, Any], *, kinds: Sequence[str] = ("impressions", "log"), root: Path = Path()
) -> None:
    """Raise an AssertionError unless the model that `params` describes keeps the contract.

    On each of these `kinds` of data it must learn a planted signal, give the same weights when trained again,
    score a user alone as it does in a batch, and give the same results once exported. `params` are keys of
    params.yaml, and `root` is the workspace that holds any presets and modules of your own.
    """
    for kind in kinds:
        with scratch_workspace(root) as scratch:
            planted_params = _with_planted_data(params, kind, scratch.workspace.root / "raw")
            scratch.make("evaluate", planted_params)
            auc = read_json(scratch.workspace.metrics)["test"]["auc"]
            assert auc > LEAST_AUC, f"On {kind}, it does not learn a planted signal: the AUC is {auc:.3f}."
            _check_serving(scratch.workspace, kind)
            _check_determinism(scratch, planted_params, kind)


def _with_planted_data(params: Mapping[str, Any], kind: str, folder: Path) -> dict[str, Any]:
    overrides = nested(params.get("overrides") or {})
    overrides["recipe"] = SMALL | overrides.get("recipe", {})
    if kind == "log":
        planted.write_log(folder)
        overrides["dataset"] = {"split": "leave-one-out", "negatives": 20}
    else:
        planted.write_impressions(folder)
    data = {"dataset": "tables" if kind == "log" else "mind", "source": str(folder)}
    return {**DEFAULTS, **params, **data, "overrides": overrides}


def _check_serving(workspace: Workspace, kind: str) -> None:
    write_export(read_bundle(workspace), workspace.root / "model")
    model = once.load(workspace.root / "model", trusted=True)
    cases = pq.read_table(workspace.data / "evaluate/impressions.parquet")[:CHECKED_USERS].to_pylist()
    together = next(model.recommend_all(users=[case["user_id"] for case in cases], k=3))["score"].to_numpy()
    alone = [item.score for case in cases for item in model.recommend(user=case["user_id"], k=3)]
    np.testing.assert_allclose(
        alone, together, atol=1e-3, err_msg=f"On {kind}, batch company changes a score."
    )
    if kind == "log":  # where a user is served after their test target, and evaluated before it
        return
    predictions = pq.read_table(workspace.data / "evaluate/predictions.parquet").to_pylist()
    for case in cases:
        scores = {
            row["item_id"]: row["score"]
            for row in predictions
            if row["impression_id"] == case["impression_id"]
        }
        served = model.score(case["user_id"], list(scores))
        np.testing.assert_allclose(
            served, list(scores.values()), atol=1e-3, err_msg="The export's scores differ."
        )


def _check_determinism(scratch: Scratch, params: Mapping[str, Any], kind: str) -> None:
    weights = set()
    for _ in range(2):
        scratch.make("train", {**params, "train": {"epochs": 1, "seeds": [0]}}, again=True)
        weights.add((scratch.workspace.data / "train/seed-0.safetensors").read_bytes())
    assert len(weights) == 1, f"On {kind}, one seed gives two models. Draw random numbers from torch."
