"""From the words on the command line to the cells of a grid, each with its own params."""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass
from itertools import product
from typing import Any

import yaml
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from once.config.params import PRESETS, Params, choices, read_params
from once.errors import OnceError

Changes = dict[str, Any]  # by dotted key
Axis = dict[str, Changes]  # by label
SMALL = {"llama-7b": "smollm2-135m", "llama-13b": "smollm2-360m", "bert-base": "minilm"}
SEEDS = ("seed", "seeds", "train.seeds")
# Keys that may be given, and the grid still be the paper's experiment.
HARMLESS = {
    "model",
    "dataset",
    "source",
    "llm",
    "llm.source",
    "dataset.protocol",
    "train.seeds",
    "train.epochs",
}
# The paper's settings on Goodreads, where they differ from those on MIND.
GOODREADS = {"recipe.lr": 1e-4, "tune.lora": False}


@dataclass(frozen=True)
class Cell:
    labels: dict[str, str]  # on each axis
    params: dict[str, Any]

    @property
    def label(self) -> str:
        return ", ".join(self.labels.values())

    def swapped(self, encoders: Mapping[str, str]) -> "Cell":
        if (old := self.params.get("encoder", "")) not in encoders:
            return self
        labels = {axis: label.replace(old, encoders[old]) for axis, label in self.labels.items()}
        return Cell(labels, self.params | {"encoder": encoders[old]})


@dataclass(frozen=True)
class Grid:
    name: str | None  # of the paper's experiment
    title: str
    cells: list[Cell]
    within: list[str]  # cells that agree on these axes are a group, and its first is their baseline
    as_published: bool  # whether nothing was changed that the paper's experiment sets

    def group(self, cell: Cell) -> str:
        return ", ".join(cell.labels[axis] for axis in self.within)


def make_grid(
    words: Sequence[str], params: Mapping[str, Any], *, within: str | None, swaps: Mapping[str, str]
) -> Grid:
    """A key with one value holds for every cell. Seeds are trained within a cell."""
    name, given = _name(words), _assignments([word for word in words if "=" in word])
    named: Any = (
        read_params(PRESETS / "grids" / f"{name}.yaml") if name else {"axes": {}, "title": " ".join(words)}
    )
    _refuse_relabelling(named["axes"], given)
    fixed = {key: values[0] for key, values in given.items() if len(values) == 1 and key not in named["axes"]}
    varied = {
        key: {_label(value): named["axes"].get(key, {}).get(_label(value), {key: value}) for value in values}
        for key, values in given.items()
        if key not in fixed
    }
    axes: dict[str, Axis] = named["axes"] | varied or {"settings": {" ".join(words): {}}}
    if within and within not in axes:
        raise OnceError(f"--within {within} is not one of the grid's axes: {', '.join(axes)}.")

    papers = named.get("paper", bool(name))
    common = {"recipe": "paper", "tune.lora": True} if papers else {}
    if papers and fixed.get("dataset", params.get("dataset")) == "goodreads":
        common |= GOODREADS
    cells = []
    for labels in product(*axes.values()):
        picked, changes = dict(zip(axes, labels, strict=True)), dict(common)
        # Of the paper's axes the first wins, so that PLM-NR keeps its encoder. The user's win over all.
        for axis in [*reversed(axes), *varied]:
            changes |= axes[axis][picked[axis]]
        cells.append(Cell(picked, apply(params, changes | fixed)))

    encoders = {cell.params.get("encoder") for cell in cells}
    if idle := [old for old, new in swaps.items() if old not in encoders and SMALL.get(old) != new]:
        raise OnceError(f"--swap {idle[0]}=…: no cell has that encoder.")
    as_published = papers and set(given) <= HARMLESS and encoders.isdisjoint(swaps)
    groups = [within] if within else list(axes)[:1] * papers
    return Grid(name, named["title"], [cell.swapped(swaps) for cell in cells], groups, as_published)


def apply(params: Mapping[str, Any], changes: Changes) -> dict[str, Any]:
    """A key such as `recipe.lr`, which params.yaml does not have, goes under `overrides`."""
    tree = deepcopy(dict(params))
    for key, value in changes.items():
        path = key.split(".")
        if path[0] not in ("tune", "train", "overrides") and (
            len(path) > 1 or key not in Params.model_fields
        ):
            path.insert(0, "overrides")
        section = tree
        for part in path[:-1]:
            if not isinstance(section.get(part), dict):
                section[part] = {}
            section = section[part]
        section[path[-1]] = value
    return tree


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


def _assignments(words: Sequence[str]) -> dict[str, list[Any]]:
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
        if "." not in key and key not in Params.model_fields:
            raise OnceError(
                f"{key} is not one of: {', '.join(Params.model_fields)}, or a key such as recipe.lr."
            )
        given[key] = [values] if key == "train.seeds" and not isinstance(values[0], list) else values
    return given


def _label(value: object) -> str:
    return (
        value
        if isinstance(value, str)
        else yaml.safe_dump([value], default_flow_style=True, width=999).strip()[1:-1]
    )
