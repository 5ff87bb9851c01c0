"""Run the stages on a planted signal, and check what must hold for every model."""

import shutil
import tempfile
from collections.abc import Mapping, Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.parquet as pq
import yaml

import once
from once.config.composition import nested
from once.config.fingerprint import source_files, targets_in
from once.config.params import resolve
from once.serving.export import write_export
from once.steps.trained import read_bundle
from once.storage.disk import read_json
from once.testing import planted
from once.workspace.paths import Workspace
from once.workspace.repository import create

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
        with tempfile.TemporaryDirectory() as scratch:
            workspace = _prepare(Path(scratch), params, kind, root)
            stages = list(yaml.safe_load((workspace.root / "dvc.yaml").read_bytes())["stages"])
            _run(workspace, *stages[: stages.index("report")])
            auc = read_json(workspace.metrics)["test"]["auc"]
            assert auc > LEAST_AUC, f"On {kind}, it does not learn a planted signal: the AUC is {auc:.3f}."
            _check_serving(workspace, kind)
            _check_determinism(workspace, kind)


def _prepare(folder: Path, params: Mapping[str, Any], kind: str, root: Path) -> Workspace:
    overrides = nested(params.get("overrides") or {})
    overrides["recipe"] = SMALL | overrides.get("recipe", {})
    if kind == "log":
        planted.write_log(folder / "raw")
        overrides["dataset"] = {"split": "leave-one-out", "negatives": 20}
    else:
        planted.write_impressions(folder / "raw")
    data = {"dataset": "tables" if kind == "log" else "mind", "source": str(folder / "raw")}
    params = {**DEFAULTS, **params, **data, "overrides": overrides}
    workspace = Workspace(folder / "workspace")
    create(workspace.root)
    workspace.params.write_text(yaml.safe_dump(params))
    if (root / "presets").is_dir():
        shutil.copytree(root / "presets", workspace.root / "presets")
    for path in source_files(targets_in(resolve(params, root).model_dump(mode="json")), root):
        (workspace.root / path).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(root / path, workspace.root / path)
    return workspace


def _run(workspace: Workspace, *stages: str) -> None:
    for stage in stages:
        import_module(f"once_stages.{stage}").main(workspace)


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


def _check_determinism(workspace: Workspace, kind: str) -> None:
    params = yaml.safe_load(workspace.params.read_bytes())
    workspace.params.write_text(yaml.safe_dump(params | {"train": {"epochs": 1, "seeds": [0]}}))
    weights = set()
    for _ in range(2):
        _run(workspace, "plan", "train")
        weights.add((workspace.data / "train/seed-0.safetensors").read_bytes())
    assert len(weights) == 1, f"On {kind}, one seed gives two models. Draw random numbers from torch."
