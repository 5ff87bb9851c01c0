"""From the `model` and `recipe` presets to a learner, in which each part is a class and its settings."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from once.config.composition import Tree, as_tree, not_a_mapping, overridden, read_yaml, require_preset
from once.errors import OnceError

PARTS = {
    "model": ("content_encoder", "history_encoder", "interaction"),
    "recipe": ("scorer", "objective", "evidence"),
}


def learner_tree(tree: Tree, overrides: Tree, *, conditions: Sequence[str], words: bool, root: Path) -> Tree:
    """`tree` and `overrides` have the sections `model` and `recipe`.

    A preset's `when` maps a kind of data, a data set's name or a model's, to the values that it has there.
    Those values may have a `when` of their own.
    """
    model = _where_it_applies(tree["model"], conditions)
    learner = {
        "model": model,
        "recipe": _where_it_applies(tree["recipe"], [*conditions, model.get("name", "")]),
    }
    overrides = {name: overrides.get(name, {}) for name in PARTS}
    for name, section in overrides.items():
        if not isinstance(section, dict):
            raise not_a_mapping(name, section, learner[name])
    overrides["recipe"] = _with_implied_parts(overrides["recipe"], learner["recipe"])
    plain = {
        name: {k: v for k, v in overrides[name].items() if k not in parts} for name, parts in PARTS.items()
    }
    learner = overridden(learner, plain)
    if learner["model"].setdefault("content_encoder", "auto") == "auto":
        fusion = "attention_fusion" if learner["recipe"]["fusion"] == "attention" else "mean_fusion"
        learner["model"]["content_encoder"] = "words" if words else fusion
    for section, parts in PARTS.items():
        for part in parts:
            override = overrides[section].get(part)
            if part == "evidence" and part in overrides[section] and override is None:
                learner[section][part] = None
            else:
                learner[section][part] = _part(section, part, learner[section][part], override, root)
    try:
        return as_tree(OmegaConf.create(learner), resolve=True)
    except OmegaConfBaseException as error:
        raise OnceError(f"params.yaml: {error}") from error


def _where_it_applies(preset: Tree, conditions: Sequence[str]) -> Tree:
    values = {key: value for key, value in preset.items() if key != "when"}
    for condition in conditions:
        if condition in preset.get("when", {}):
            values |= _where_it_applies(preset["when"][condition], conditions)
    return values


def _with_implied_parts(overrides: Tree, preset: Tree) -> Tree:
    """Three keys also choose a part, unless that part is chosen too."""
    implied: Tree = {}
    if "in_batch" in overrides:
        if not isinstance(overrides["in_batch"], bool):
            raise OnceError(f"params.yaml: recipe.in_batch is {overrides['in_batch']!r}, not true or false.")
        implied["objective"] = "in_batch" if overrides["in_batch"] else "shown_items"
    if "item_id_lr" in overrides:
        implied["item_embedding"] = overrides["item_id_lr"] is not None
    if "temperature" in overrides and overrides["temperature"] is None:
        implied["scorer"] = "direct"
    elif "temperature" in overrides and preset["scorer"] == "direct":
        implied["scorer"] = "residual"
    return implied | {key: value for key, value in overrides.items() if key != "in_batch"}


def _part(section: str, group: str, preset: Any, override: Any, root: Path) -> Any:
    """A part is a preset's name, or a mapping with `_target_`. Any other mapping changes its settings."""
    changes_settings = isinstance(override, dict) and "_target_" not in override
    chosen = preset if override is None or changes_settings else override
    if isinstance(chosen, str):
        chosen = read_yaml(require_preset(group, chosen, root, ", or a mapping with a _target_"))
    return overridden(chosen, override, f"{section}.{group}.") if changes_settings and chosen else chosen
