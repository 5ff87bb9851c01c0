"""Compose the presets that params.yaml names, apply its overrides and validate the result."""

from copy import deepcopy
from functools import cache
from pathlib import Path
from typing import Any, cast, get_args

import yaml
from hydra import compose, initialize_config_dir
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException
from pydantic import Field, ValidationError
from pydantic_core import ErrorDetails

from once.config.base import Section, Text
from once.config.settings import Settings, TaskName
from once.errors import OnceError
from once.storage.locations import locate

PRESETS = Path(__file__).with_name("presets")
GROUPS = ("dataset", "llm", "encoder", "model", "recipe")
TASKS = get_args(TaskName)
ALIASES = {"none": [], "all": ["cs", "up_cg"]}
# Settings that params.yaml has a key of its own for, or that define a preset.
NOT_OVERRIDABLE = {
    "dataset._target_",
    "dataset.reader",
    "dataset.size",
    "dataset.source",
    "dataset.domain",
    "augment.tasks",
    "llm.backend",
    "encoder.depth",
    "model.name",
    "recipe.name",
}


class Params(Section):
    dataset: Text = "sample"
    source: Text | None = None
    domain: Text = "auto"
    augment: Text = "all"
    llm: Text = "local"
    encoder: Text = "smollm2-135m"
    tune: dict[str, Any] = Field(default_factory=dict)
    model: Text = "naml"
    recipe: Text = "best"
    train: dict[str, Any] = Field(default_factory=dict)
    overrides: dict[str, Any] | None = None


def load_settings(path: Path = Path("params.yaml")) -> Settings:
    return resolve(read_params(path))


def read_params(path: Path = Path("params.yaml")) -> Any:
    try:
        # OmegaConf, because PyYAML reads 1e-4 as text.
        return OmegaConf.to_container(OmegaConf.load(path))
    except (yaml.YAMLError, OmegaConfBaseException, UnicodeDecodeError) as error:
        raise OnceError(f"{path} cannot be read: {error}") from error


def resolve(raw: object) -> Settings:
    """The settings that the content of a params.yaml stands for."""
    try:
        params = Params.model_validate(raw)
    except ValidationError as error:
        raise _explain(error, dict.fromkeys(Params.model_fields)) from error
    tree = _compose(params)
    pinned = {name: dict(section) for name, section in tree.items() if "revision" in section}
    # A nested key wins over the same one with dots, since it is nested that `dvc exp run -S` sets it.
    for key, value in sorted((params.overrides or {}).items(), key=lambda pair: "." not in str(pair[0])):
        _override(tree, [], key, value)
    for name, preset in pinned.items():
        _unpin(tree[name], preset)
    for section in ("tune", "train"):
        for key, value in getattr(params, section).items():
            if key not in tree[section]:
                raise OnceError(f"params.yaml: {section}.{key} is not one of: {', '.join(tree[section])}.")
            tree[section][key] = value
    _complete_dataset(tree["dataset"], tree["llm"])
    try:
        return Settings.model_validate(tree)
    except ValidationError as error:
        raise _explain(error, tree) from error


def choices(group: str) -> list[str]:
    return sorted(path.stem for path in (PRESETS / group).glob("*.yaml"))


def _compose(params: Params) -> dict[str, Any]:
    picked = {group: getattr(params, group) for group in GROUPS}
    custom = params.encoder not in choices("encoder") and (
        "/" in params.encoder or locate(params.encoder).is_dir()
    )
    if custom:
        del picked["encoder"]
    for group, name in picked.items():
        if name not in choices(group):
            more = ", a hub id (owner/name) or a folder" if group == "encoder" else ""
            raise OnceError(f"params.yaml: {group}: {name} is not one of: {', '.join(choices(group))}{more}.")
    tree = deepcopy(_presets(*(f"+{group}={name}" for group, name in picked.items())))
    tree["dataset"]["source"] = params.source
    tree["augment"]["tasks"] = _tasks(params.augment)
    if params.domain != "auto":
        tree["dataset"]["domain"] = params.domain
    if custom:
        tree["encoder"]["model"] = params.encoder
    return tree


@cache
def _presets(*picked: str) -> dict[str, Any]:
    with initialize_config_dir(str(PRESETS), version_base="1.3"):
        return cast(dict[str, Any], OmegaConf.to_container(compose("base", list(picked))))


def _tasks(augment: str) -> list[str]:
    words = [word.strip() for word in augment.split("+")]
    if unknown := [word for word in words if word not in (*TASKS, *ALIASES)]:
        raise OnceError(
            f"params.yaml: augment: {unknown[0]!r} is not one of: {', '.join((*TASKS, *ALIASES))}, "
            "or several joined with +."
        )
    asked = {task for word in words for task in ALIASES.get(word, [word])}
    return [task for task in TASKS if task in asked]


def _override(tree: dict[str, Any], above: list[str], key: object, value: Any) -> None:
    """Set one key, given nested or with dots, that the presets already have."""
    name, _, rest = str(key).partition(".")
    allowed = [k for k in tree if ".".join([*above, k]) not in {*NOT_OVERRIDABLE, "tune", "train"}]
    where = ".".join(["overrides", *above, name])
    if name not in allowed:
        raise OnceError(f"params.yaml: {where} is not one of: {', '.join(allowed)}.")
    if rest:
        value = {rest: value}
    if not isinstance(tree[name], dict) or name in ("fields", "price"):
        tree[name] = tree[name] | value if rest and isinstance(tree[name], dict) else value
    elif isinstance(value, dict):
        for inner, inner_value in value.items():
            _override(tree[name], [*above, name], inner, inner_value)
    elif value is not None:
        raise OnceError(f"params.yaml: {where} is {value!r}, but takes keys among: {', '.join(tree[name])}.")


def _unpin(section: dict[str, Any], preset: dict[str, Any]) -> None:
    """A preset's commit belongs to the preset's model, and its depth to both."""
    if "depth" in section and any(section[key] != preset[key] for key in ("model", "revision")):
        section["depth"] = None
    if section["model"] != preset["model"] and section["revision"] == preset["revision"]:
        section["revision"] = None


def _complete_dataset(dataset: dict[str, Any], llm: dict[str, Any]) -> None:
    """Fill in what a data set takes from elsewhere unless it is told."""
    if "release" in dataset:
        dataset["release"] = dataset["release"] or llm.get("source")


def _explain(error: ValidationError, tree: dict[str, Any]) -> OnceError:
    def line(detail: ErrorDetails) -> str:
        loc = list(detail["loc"])
        if loc[:1] == ["llm"]:
            del loc[1:2]  # the name of the union's member
        where = ".".join(str(part) for part in loc if str(part).isidentifier())
        if detail["type"] == "extra_forbidden":
            return f"{where} is not one of: {', '.join(tree)}."
        if detail["type"] == "value_error":
            return f"{where}{where and ': '}{detail['ctx']['error']}."
        return f"{where or 'the file'} is {detail['input']!r}. {detail['msg']}."

    return OnceError("params.yaml: " + " ".join(line(detail) for detail in error.errors()))
