"""From the words on the command line to the cells of a grid, each with its own params."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Any, cast

import yaml
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from once.config.params import PRESETS, Params, choices, read_params
from once.errors import OnceError

Changes = dict[str, Any]  # by dotted key
Axis = dict[str, Changes]  # by label
SMALL = {"llama-7b": "smollm2-135m", "llama-13b": "smollm2-360m", "bert-base": "minilm"}
SEEDS = ("seed", "seeds", "train.seeds")
# Keys that may be given, besides a grid's own axes, and the grid still be the paper's experiment.
HARMLESS = {"dataset", "source", "llm", "llm.source", "dataset.protocol", "train.seeds", "train.epochs"}


@dataclass(frozen=True)
class Cell:
    """One experiment of a grid."""

    labels: dict[str, str]  # on each axis
    params: dict[str, Any]  # the content of its params.yaml
    row: str  # its labels on a named grid's own axes, which name its row in the paper's table

    @property
    def label(self) -> str:
        return ", ".join(self.labels.values())

    def swapped(self, encoders: Mapping[str, str]) -> "Cell":
        if (old := self.params.get("encoder", "")) not in encoders:
            return self
        labels = {axis: label.replace(old, encoders[old]) for axis, label in self.labels.items()}
        return replace(self, labels=labels, params=self.params | {"encoder": encoders[old]})


@dataclass(frozen=True)
class Grid:
    """The experiments of one `once ablate`, and how they are grouped for comparison."""

    name: str | None  # of a named grid
    title: str
    note: str
    cells: list[Cell]
    within: list[str]  # cells that agree on these axes are a group, and its first is their baseline
    as_published: bool  # whether nothing was changed that the paper's experiment sets

    @property
    def axes(self) -> list[str]:
        return list(self.cells[0].labels)

    def group(self, cell: Cell) -> str:
        return ", ".join(cell.labels[axis] for axis in self.within)


@dataclass(frozen=True)
class GridPreset:
    """A named grid, as its file in presets/grids defines it. A free grid has an empty one."""

    title: str
    axes: dict[str, Axis] = field(default_factory=dict)
    paper: bool = True  # whether it is one of the paper's experiments
    note: str = ""
    layers: dict[str, dict[str, int | str]] = field(default_factory=dict)  # by data set, then by row


def make_grid(
    words: Sequence[str], params: Mapping[str, Any], *, within: str | None, swaps: Mapping[str, str]
) -> Grid:
    """The grid that `words` lay over `params`: at most one name, and any number of `KEY=A,B`.

    A key with one value holds for every cell. Seeds are trained within a cell.
    """
    name = _name(words)
    if name:
        preset = GridPreset(**read_params(PRESETS / "grids" / f"{name}.yaml"))
    else:
        preset = GridPreset(title=" ".join(words) or "params.yaml", paper=False)
    given = assignments([word for word in words if "=" in word], preset.axes)
    _refuse_relabelling(preset.axes, given)
    fixed = {key: values[0] for key, values in given.items() if len(values) == 1 and key not in preset.axes}
    varied = {
        key: _axis(key, values, preset.axes.get(key, {})) for key, values in given.items() if key not in fixed
    }
    axes = preset.axes | varied or {"settings": {preset.title: {}}}
    if within and within not in axes:
        raise OnceError(f"--within {within} is not one of the grid's axes: {', '.join(axes)}.")

    cells = [
        _cell(preset, axes, dict(zip(axes, labels, strict=True)), params, fixed)
        for labels in product(*axes.values())
    ]
    encoders = {cell.params.get("encoder") for cell in cells}
    if idle := [old for old, new in swaps.items() if old not in encoders and SMALL.get(old) != new]:
        raise OnceError(f"--swap {idle[0]}=…: no cell has that encoder.")
    if preset.paper:
        within = within or next(iter(axes))
    return Grid(
        name=name,
        title=preset.title,
        note=preset.note,
        cells=[cell.swapped(swaps) for cell in cells],
        within=[within] if within else [],
        as_published=preset.paper and set(given) <= {*HARMLESS, *preset.axes} and encoders.isdisjoint(swaps),
    )


def _cell(
    preset: GridPreset,
    axes: Mapping[str, Axis],
    labels: dict[str, str],
    params: Mapping[str, Any],
    fixed: Changes,
) -> Cell:
    """The user's keys win over the preset's. Of its axes the first wins, so that PLM-NR keeps its encoder."""
    own = {
        key: value
        for axis in axes
        if axis not in preset.axes
        for key, value in axes[axis][labels[axis]].items()
    }
    own |= fixed
    dataset = str(own.get("dataset", params.get("dataset")))
    row = ", ".join(labels[axis] for axis in preset.axes)
    # The paper tunes with LoRA on MIND, and without it on Goodreads.
    changes: Changes = {"recipe": "paper", "tune.lora": dataset != "goodreads"} if preset.paper else {}
    for axis in reversed(preset.axes):
        changes |= axes[axis][labels[axis]]
    if row in preset.layers.get(dataset, {}):
        changes["tune.layers"] = preset.layers[dataset][row]
    return Cell(labels, updated(params, changes | own), row)


def updated(params: Mapping[str, Any], changes: Changes) -> dict[str, Any]:
    """A copy of `params` with the changes. A key such as `recipe.lr` goes under `overrides`."""
    tree = OmegaConf.create(dict(params))
    for key, value in sorted(changes.items(), key=lambda change: change[0].count(".")):
        in_params = key in Params.model_fields or key.partition(".")[0] in ("tune", "train")
        path = key if in_params else f"overrides.{key}"
        if not in_params and isinstance(chosen := OmegaConf.select(tree, path.rpartition(".")[0]), str):
            raise OnceError(
                f"{key} cannot be set, since {key.rpartition('.')[0]} is given as {chosen}. "
                f"To choose a part and vary its settings, give it as a mapping with a _target_."
            )
        try:
            OmegaConf.update(tree, path, value, merge=False)
        except (OmegaConfBaseException, TypeError, ValueError) as error:
            raise OnceError(f"{key} cannot be set: {str(error).splitlines()[0]}.") from error
    return cast(dict[str, Any], OmegaConf.to_container(tree))


def _axis(key: str, values: Sequence[object], named: Axis) -> Axis:
    """The rows that `key=values` picks from a named grid's axis, or else adds."""
    axis = {}
    for value in values:
        label = _label(value)
        if named and label not in named and key not in Params.model_fields:
            raise OnceError(f"{key}={label} is not one of: {', '.join(named)}.")
        axis[label] = named.get(label, {key: value})
    return axis


def _name(words: Sequence[str]) -> str | None:
    names = [word for word in words if "=" not in word]
    if len(names) > 1 or (names and names[0] not in choices("grids")):
        raise OnceError(f"{' '.join(names)} is neither KEY=A,B nor one of: {', '.join(choices('grids'))}.")
    return names[0] if names else None


def _refuse_relabelling(axes: Mapping[str, Axis], given: Mapping[str, object]) -> None:
    """A row must run what its label says."""
    for (name, axis), key in product(axes.items(), given):
        if key not in axes and len({_label(changes.get(key)) for changes in axis.values()}) > 1:
            raise OnceError(
                f"This grid's axis {name} sets {key}. Pick rows with {name}=A,B, swap an encoder with "
                "--swap OLD=NEW, or give a free grid."
            )


def assignments(words: Sequence[str], axes: Collection[str]) -> dict[str, list[Any]]:
    """The values of each `KEY=A,B`. A key is one of params.yaml, one of these `axes`, or dotted."""
    known = dict.fromkeys([*axes, *Params.model_fields])
    given: dict[str, list[Any]] = {}
    for key, _, text in (word.partition("=") for word in words):
        key = "train.seeds" if key in SEEDS else key.removeprefix("overrides.")
        try:
            values = OmegaConf.to_container(OmegaConf.create(f"[{text}]"))
        except (yaml.YAMLError, OmegaConfBaseException) as error:
            raise OnceError(f"{key}={text} is not a list of YAML values with commas between.") from error
        assert isinstance(values, list)
        if not values or key in given or len(set(map(_label, values))) < len(values):
            raise OnceError(f"{key}={text}: give each key once, with one or more different values.")
        if "." not in key and key not in known:
            raise OnceError(f"{key} is not one of: {', '.join(known)}, or a key such as recipe.lr.")
        given[key] = [values] if key == "train.seeds" and not isinstance(values[0], list) else values
    return given


def _label(value: object) -> str:
    return (
        value
        if isinstance(value, str)
        else yaml.safe_dump([value], default_flow_style=True, width=999).strip()[1:-1]
    )
