"""Find presets, the package's and a workspace's, and compose and override them with Hydra and OmegaConf."""

import json
import math
from collections.abc import Collection, Iterator, Mapping
from copy import deepcopy
from functools import cache
from io import StringIO
from pathlib import Path
from typing import Any, cast

import yaml
from hydra import compose, initialize_config_dir
from hydra.errors import HydraException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import ConfigAttributeError, ConfigKeyError, OmegaConfBaseException

from once.errors import OnceError

PRESETS = Path(__file__).with_name("presets")
Tree = dict[str, Any]
# Settings that params.yaml has a key of its own for, or that define a preset.
NOT_OVERRIDABLE = {
    "tune",
    "train",
    "dataset._target_",
    "dataset.reader",
    "dataset.size",
    "dataset.source",
    "dataset.domain",
    "llm.backend",
    "encoder.depth",
    "model.name",
    "recipe.name",
}
# Mappings that are one setting each: an override takes the place of the whole, and is not merged into it.
REPLACED_WHOLE = {"dataset.fields", "dataset.events"}


def read_yaml(path: Path) -> Any:
    try:
        return deepcopy(_parse(path.read_text("utf-8")))
    except (yaml.YAMLError, OmegaConfBaseException, UnicodeDecodeError) as error:
        raise OnceError(f"{path} cannot be read: {error}") from error


def presets(group: str, root: Path | None = None) -> dict[str, Path]:
    """A group's files by name: the package's, and those in `presets/` of the workspace at `root`."""
    found = {path.stem: path for path in (PRESETS / group).glob("*.yaml")}
    for path in (root / "presets" / group).glob("*.yaml") if root else ():
        if path.stem in found:
            raise OnceError(f"{path} has the name of a built-in preset. Rename it.")
        found[path.stem] = path
    return dict(sorted(found.items()))


def require_preset(group: str, name: str, root: Path, also: str = "") -> Path:
    if name not in (found := presets(group, root)):
        raise OnceError(f"params.yaml: {group}: {name} is not one of: {', '.join(found)}{also}.")
    return found[name]


def compose_presets(picked: Mapping[str, str], root: Path) -> Tree:
    """`base.yaml`, with one preset of each group."""
    overrides = [f"+{group}={json.dumps(name, ensure_ascii=False)}" for group, name in picked.items()]
    if (folder := root.resolve() / "presets").is_dir():
        overrides.append(f"hydra.searchpath=[{json.dumps(f'file://{folder}', ensure_ascii=False)}]")
        tree = as_tree(_compose.__wrapped__(*overrides))  # these files may have changed since the last call
        for group, name in picked.items():
            if "when" in tree[group]:  # what a workspace's preset sets wins over the `when` that it inherits
                own = _own_values(group, name, root)
                inherited = _without(tree[group]["when"], own.keys() - {"when"})
                tree[group]["when"] = as_tree(OmegaConf.merge(inherited, own.get("when") or {}))
        return tree
    return as_tree(_compose(*overrides))


def nested(overrides: Mapping[str, Any]) -> Tree:
    """Dotted keys, at any depth, as nested ones. A nested key wins, since `dvc exp run -S` sets those."""
    config = OmegaConf.create()
    chosen: set[str] = set()  # the keys that hold one value, and so have no keys below them
    for key, value in _leaves(overrides):
        if above := next((name for name in chosen if key.startswith(f"{name}.")), None):
            raise OnceError(
                f"params.yaml: overrides.{key} cannot be set, since overrides.{above} is given as one value. "
                "To choose a part and set its settings, give one mapping with a _target_."
            )
        try:
            OmegaConf.update(config, key, value, merge=key not in REPLACED_WHOLE)
        except OmegaConfBaseException as error:
            raise OnceError(f"params.yaml: overrides.{key} cannot be set: {_first_line(error)}.") from error
        chosen = chosen - {key} if value is None or isinstance(value, dict) else chosen | {key}
    return as_tree(config)


def overridden(tree: Tree, overrides: Tree, above: str = "") -> Tree:
    """`tree` with the values of `overrides`, which may name only keys that it has."""
    given = {key for key, _ in _leaves(overrides, above)}
    for key in sorted(NOT_OVERRIDABLE):
        if any(f"{name}.".startswith(f"{key}.") for name in given):
            raise _unknown_key(tree, key, above)
    overrides = _without_blank_sections(overrides, tree, above)
    # OmegaConf takes its time over each value, so it gets only the sections that change.
    config = OmegaConf.create(
        {name: tree[name] for name in tree if name in overrides}, flags={"struct": True}
    )
    try:
        for key in REPLACED_WHOLE & given:
            OmegaConf.update(config, key, None)
        return deepcopy(tree) | as_tree(OmegaConf.merge(config, overrides))
    except (ConfigKeyError, ConfigAttributeError) as error:
        raise _unknown_key(tree, str(error.full_key), above) from error
    except OmegaConfBaseException as error:
        raise OnceError(f"params.yaml: overrides.{above}{error.full_key}: {_first_line(error)}.") from error


def not_a_mapping(name: str, value: object, preset: Tree) -> OnceError:
    return OnceError(
        f"params.yaml: overrides.{name} is {value!r}, but takes keys among: {', '.join(preset)}."
    )


def as_tree(config: Any, *, resolve: bool = False) -> Tree:
    return cast(Tree, OmegaConf.to_container(config, resolve=resolve))


@cache
def _parse(text: str) -> Any:
    """By OmegaConf, because PyYAML reads 1e-4 as text."""
    return OmegaConf.to_container(OmegaConf.load(StringIO(text)))


@cache
def _compose(*overrides: str) -> DictConfig:
    try:
        with initialize_config_dir(str(PRESETS), version_base="1.3"):
            return compose("base", list(overrides))
    except (HydraException, OmegaConfBaseException, yaml.YAMLError) as error:
        raise OnceError(f"A preset cannot be read: {error}") from error


def _own_values(group: str, name: str, root: Path) -> Tree:
    """What a workspace's preset sets, with the workspace's presets that it builds on. Empty for any other."""
    if name not in presets(group, root).keys() - presets(group).keys():
        return {}
    own = read_yaml(presets(group, root)[name])
    bases = [_own_values(group, str(base), root) for base in own.pop("defaults", [])]
    return as_tree(OmegaConf.merge(*bases, own))


def _without(when: Tree, keys: Collection[str]) -> Tree:
    """A preset's `when`, less these keys under every condition."""
    return {
        condition: {
            key: _without(value, keys) if key == "when" else value
            for key, value in values.items()
            if key not in keys
        }
        for condition, values in when.items()
    }


def _leaves(overrides: Mapping[str, Any], above: str = "") -> Iterator[tuple[str, Any]]:
    """Each value under its whole dotted key. Of a mapping's keys, the dotted ones come first."""
    for name in sorted(overrides, key=lambda name: str(name).count(".") or math.inf):
        key = f"{above}{name}"
        value = overrides[name]
        is_part = bool(above or "." in key) and isinstance(value, dict) and "_target_" in value
        if value and isinstance(value, dict) and not is_part and key not in REPLACED_WHOLE:
            yield from _leaves(value, f"{key}.")
        elif value is not None or "." in key:
            yield key, value


def _without_blank_sections(overrides: Tree, tree: Tree, above: str) -> Tree:
    """Where `tree` has a mapping, a blank changes nothing, and any other single value is a mistake."""
    kept = {}
    for name, value in overrides.items():
        key = f"{above}{name}"
        if not isinstance(tree.get(name), dict) or key in REPLACED_WHOLE:
            kept[name] = value
        elif isinstance(value, dict):
            if section := _without_blank_sections(value, tree[name], f"{key}."):
                kept[name] = section
        elif value is not None:
            raise not_a_mapping(key, value, tree[name])
    return kept


def _unknown_key(tree: Tree, key: str, above: str) -> OnceError:
    config = OmegaConf.create(tree)
    section = key.rpartition(".")[0]
    names = [str(name) for name in (OmegaConf.select(config, section) if section else config) or ()]
    allowed = [
        name
        for name in names
        if f"{section}.{name}".lstrip(".") not in NOT_OVERRIDABLE and name != "_target_"
    ]
    return OnceError(
        f"params.yaml: overrides.{above}{key} is not one of: {', '.join(allowed) or 'no settings'}."
    )


def _first_line(error: Exception) -> str:
    return str(error).partition("\n")[0]
