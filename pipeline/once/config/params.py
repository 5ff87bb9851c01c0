"""Compose the presets that params.yaml names, apply its overrides and validate the result."""

import sys
from pathlib import Path
from typing import Any

from pydantic import Field, ValidationError
from pydantic_core import ErrorDetails

from once.config.augment import augment_tree
from once.config.base import Section, Text
from once.config.composition import PRESETS as PRESETS
from once.config.composition import (
    Tree,
    compose_presets,
    nested,
    overridden,
    presets,
    read_yaml,
    require_preset,
)
from once.config.datasets import Dataset, LogDataset
from once.config.learner import Kind, Learner
from once.config.parts import PARTS, learner_tree
from once.config.settings import Settings
from once.errors import OnceError
from once.storage.locations import locate

GROUPS = ("dataset", "llm", "encoder", "model", "recipe")
# With any of these overridden, the parts are no longer those that the presets were tested with.
CHOOSING_PARTS = {"scorer", "objective", "evidence", "temperature", "in_batch"}


class Params(Section):
    """The content of params.yaml."""

    dataset: Text = "sample"
    source: Text | None = None
    domain: Text = "auto"
    augment: Text = "all"
    llm: Text = "local"
    encoder: Text = "smollm2-135m"
    tune: dict[str, Any] = Field(default_factory=dict)
    model: Text = "auto"
    recipe: Text = "best"
    train: dict[str, Any] = Field(default_factory=dict)
    overrides: dict[str, Any] | None = None


def load_settings(path: Path = Path("params.yaml")) -> Settings:
    return resolve(read_params(path), path.parent)


def read_params(path: Path = Path("params.yaml")) -> Any:
    return read_yaml(path)


def resolve(raw: object, root: Path = Path()) -> Settings:
    """The settings that the content of a params.yaml stands for, in the workspace at `root`."""
    try:
        params = Params.model_validate(raw)
    except ValidationError as error:
        raise _explain(error, dict.fromkeys(Params.model_fields)) from error
    if str(root.resolve()) not in sys.path:  # a `_target_` may name one of the workspace's modules
        sys.path.append(str(root.resolve()))
    preset, paper_recipe = _compose(params, root)
    overrides = nested(params.overrides or {})
    tree = overridden(preset, {name: section for name, section in overrides.items() if name not in PARTS})
    for section in ("tune", "train"):
        for key, value in getattr(params, section).items():
            if key not in tree[section]:
                raise OnceError(f"params.yaml: {section}.{key} is not one of: {', '.join(tree[section])}.")
            tree[section][key] = value
    for name in ("encoder", "llm"):
        _unpin(tree[name], preset[name])
    if "release" in tree["dataset"]:
        tree["dataset"]["release"] = tree["dataset"]["release"] or tree["llm"].get("source")
    tree["augment"] |= augment_tree(params.augment, tree["augment"], root)
    tree["augment"] |= {"paper_recipe": paper_recipe, "guessed_noun": tree["dataset"]["domain"] == "auto"}
    learners = _learners(params, tree, overrides, root)
    try:
        return Settings.model_validate({name: tree[name] for name in tree if name not in PARTS} | learners)
    except ValidationError as error:
        raise _explain(error, tree) from error


def choices(group: str) -> list[str]:
    """The names of a group's built-in presets."""
    return list(presets(group))


def _compose(params: Params, root: Path) -> tuple[Tree, bool]:
    """The presets' values, and whether the recipe is the paper's or builds on it."""
    picked = {group: getattr(params, group) for group in GROUPS}
    custom = params.encoder not in presets("encoder", root) and (
        "/" in params.encoder or locate(params.encoder).is_dir()
    )
    if custom:
        del picked["encoder"]
    for group, name in picked.items():
        require_preset(group, name, root, ", a hub id (owner/name) or a folder" if group == "encoder" else "")
    tree = compose_presets(picked, root)
    tree["dataset"]["source"] = params.source
    if params.domain != "auto":
        tree["dataset"]["domain"] = params.domain
    if custom:
        tree["encoder"]["model"] = params.encoder
    paper_recipe = tree["recipe"].get("name") == "paper"
    for group in PARTS:
        tree[group]["name"] = tree[group]["name"] if picked[group] in choices(group) else picked[group]
    return tree, paper_recipe


def _learners(params: Params, tree: Tree, overrides: Tree, root: Path) -> Tree:
    """The model and the recipe for each kind of data that the data set may hold. One of them must fit."""
    kinds: list[Kind] = ["log", "impressions"] if _may_be_a_log(tree["dataset"]) else ["impressions"]
    learners = {}
    refusals = {}
    for kind in kinds:
        try:
            words = not (tree["encoder"]["model"] or tree["encoder"]["vectors"])
            learner = learner_tree(tree, overrides, conditions=[kind, params.dataset], words=words, root=root)
            learners[kind] = Learner.model_validate(learner)
        except ValidationError as error:
            refusals[kind] = str(_explain(error, learner))
        except OnceError as error:
            refusals[kind] = str(error)
    if not learners:
        raise OnceError(refusals[kinds[0]])
    built_in = params.model in choices("model") and params.recipe in choices("recipe")
    changed = bool(overrides.get("model") or CHOOSING_PARTS & set(overrides.get("recipe", ())))
    return {"learners": learners, "refusals": refusals, "custom_parts": changed or not built_in}


def _may_be_a_log(dataset: Tree) -> bool:
    try:
        return isinstance(Dataset.of(dataset), LogDataset)
    except ValueError:  # which validating the settings reports
        return False


def _unpin(section: Tree, preset: Tree) -> None:
    """A preset's commit belongs to the preset's model, and its depth to both."""
    if "revision" not in section:
        return
    if "depth" in section and any(section[key] != preset[key] for key in ("model", "revision")):
        section["depth"] = None
    if section["model"] != preset["model"] and section["revision"] == preset["revision"]:
        section["revision"] = None


def _explain(error: ValidationError, tree: dict[str, Any]) -> OnceError:
    def line(detail: ErrorDetails) -> str:
        loc = list(detail["loc"])
        if loc[:1] == ["llm"]:
            del loc[1:2]  # the name of the union's member
        where = ".".join(str(part) for part in loc if str(part).isidentifier())
        if detail["type"] == "extra_forbidden":
            section = tree.get(str(loc[0])) if len(loc) > 1 else tree
            return f"{where} is not one of: {', '.join(key for key in section or () if key != loc[-1])}."
        if detail["type"] == "value_error":
            return f"{where}{where and ': '}{detail['ctx']['error']}."
        return f"{where or 'the file'} is {detail['input']!r}. {detail['msg']}."

    return OnceError("params.yaml: " + " ".join(line(detail) for detail in error.errors()))
