"""The models that `train` last made in a workspace. They need no `data/plan`, which a typo can remove."""

import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.parquet as pq
import torch
from pydantic import ValidationError
from torch import Tensor

from once.config.llm import Summarizer, TaskPlan
from once.config.params import load_settings
from once.config.training import TrainManifest
from once.data.ingested import Ingested
from once.dire.concator import load_tokenizer
from once.errors import OnceError
from once.models.index import ItemVectors
from once.serving.bundle import Bundle, KnownUsers
from once.serving.provenance import Learning, Provenance
from once.steps import inputs
from once.steps.encoder_files import encoder_folder
from once.steps.seed_training import model_file
from once.storage.disk import read_json
from once.storage.hashing import file_digest
from once.storage.weights import read_weights
from once.workspace.paths import Workspace


def read_manifest(workspace: Workspace) -> TrainManifest:
    path = workspace.folder("train") / "manifest.json"
    if not path.exists():
        raise OnceError("There is no trained model here. Run `dvc repro` or `dvc pull` in a workspace.")
    try:
        manifest = TrainManifest.model_validate(read_json(path))
    except ValidationError as error:
        raise OnceError(
            "Another version of once trained this model. Run `once upgrade` and `dvc repro`."
        ) from error
    if manifest.plugins and (root := str(workspace.root.resolve())) not in sys.path:
        sys.path.append(root)
    return manifest


def read_data(workspace: Workspace, manifest: TrainManifest) -> Ingested:
    config = manifest.config
    data = inputs.read_data(workspace, history=config.history, profiles=config.profiles != "none")
    return replace(data, as_text=config.profiles == "text")


def seed_file(workspace: Workspace, seed: int, *, final: bool = False) -> Path:
    return workspace.folder("train") / model_file(seed, final=final)


def read_seed(workspace: Workspace, seed: int, *, final: bool = False) -> dict[str, Tensor]:
    """The learnt weights, and under `items` every item's vector."""
    return read_weights(seed_file(workspace, seed, final=final), remedy="Run `dvc repro -f -s train`.")[0]


def read_bundle(workspace: Workspace, seed: int | None = None, *, evaluated: bool = False) -> Bundle:
    """One seed's model, or the first's, ready to serve or export.

    That of a log has learnt from every row, unless the `evaluated` one is asked for.
    """
    manifest = read_manifest(workspace)
    present = all((workspace.data / name).exists() for name in inputs.TABLES)
    if not present or manifest.tables != inputs.tables_digest(workspace):
        raise OnceError("The data has changed since the model was trained. Run `dvc repro`.")
    seed = manifest.seeds[0] if seed is None else seed
    if seed not in manifest.seeds:
        raise OnceError(f"Seed {seed} was not trained. Choose among {manifest.seeds}.")
    plugins = {name: workspace.root / name for name in manifest.plugins}
    if edited := [
        name for name, code in manifest.plugins.items() if inputs.code_digest(plugins[name]) != code
    ]:
        raise OnceError(f"{edited[0]} has changed since the model was trained. Run `dvc repro`.")

    data = read_data(workspace, manifest)
    final = manifest.has_final_fit and not evaluated
    weights = read_seed(workspace, seed, final=final)
    popularity = np.bincount(data.log.positives.unique().values, minlength=len(data.items))
    return Bundle(
        config=manifest.config,
        seed=seed,
        vectors=ItemVectors(weights.pop("items"), torch.tensor(data.categories)),
        weights=weights,
        items=data.items.append_column("popularity", [popularity]),
        users=_known_users(data),
        counted=data.log.through(manifest.counted_for_test).positive if evaluated else data.log.positive,
        tokenizer=load_tokenizer(workspace.folder("tokenize")),
        base=lambda: encoder_folder(workspace, str(manifest.config.cache.revision)),
        plugins=plugins,
        metrics=_metrics(workspace, seed),
        final_fit=final,
        provenance=_provenance(workspace, manifest, data),
    )


def planned_summarizer(workspace: Workspace) -> Summarizer | None:
    """How the workspace's items got their written fields. None if they have none, or those of the release."""
    plan = workspace.read_plan("summarize", TaskPlan)
    if not plan.running or plan.running[0].backend == "release":
        return None
    llm = load_settings(workspace.params).llm
    plan.running[0].require_llm(llm)
    # The cap was set for this run. Whoever updates the model sets their own.
    return Summarizer.model_validate({"plan": plan, "llm": llm.model_dump(exclude={"budget_usd"})})


def _provenance(workspace: Workspace, manifest: TrainManifest, data: Ingested) -> Provenance:
    recipe = manifest.learner.recipe
    by_log = recipe.objective["_target_"] == "once.training.catalogue.CatalogueSoftmax"
    written = pq.read_table(workspace.folder("summarize") / "summaries.parquet")
    fields = written.drop_columns("item_id").column_names if len(written) else []
    return Provenance(
        rules=read_json(data.folder / "manifest.json").get("rules"),
        learning=Learning(lr=recipe.lr, negatives=recipe.negatives) if by_log else None,
        written_fields=fields,
        summarizer=_summarizer(workspace) if fields else None,
    )


def _summarizer(workspace: Workspace) -> dict[str, Any] | None:
    """None too if the plan or the params no longer say who wrote the summaries."""
    try:
        summarizer = planned_summarizer(workspace)
    except OnceError:
        return None
    return summarizer.model_dump(mode="json") if summarizer else None


def _known_users(data: Ingested) -> KnownUsers:
    """Where the data states each history, a user is served with their latest; else with all their events."""
    scored = data.log.latest() if data.is_log else data.latest_cases()
    served = scored if data.manifest["stated_histories"] else data.log.latest()
    return KnownUsers(data.user_ids, data.builder, served, scored.end)


def _metrics(workspace: Workspace, seed: int) -> dict[str, Any] | None:
    """Those that `evaluate` took of this very model, if it has."""
    path = workspace.folder("evaluate") / "manifest.json"
    record = read_json(path) if path.exists() else {"models": []}
    return record["metrics"] if file_digest(seed_file(workspace, seed)) in record["models"] else None
