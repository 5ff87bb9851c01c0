"""What `once tune` may vary: the default search space, or the user's own."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product
from typing import Any

from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)

from once.config.learner import Kind
from once.config.settings import Settings
from once.errors import OnceError
from once.experiments.grids import Changes, assignments

DIGITS = 2  # that are significant in a drawn number, so that what is printed is what ran
# The default space reaches from each of these settings' present value over its factor to that value times it.
FACTORS = {"lr": 3, "item_id_lr": 4, "similarity_lr": 4, "word_lr": 3, "lora_lr": 3, "temperature": 1.6}
MOST_DROPOUT = 0.5
# A change of these would change the validation cases or the seed, and so trials could not be compared.
FIXED = re.compile(r"(dataset|source|train|train\.seeds|dataset\.(?!history$|fields\b).*)$")


@dataclass(frozen=True)
class Space:
    """A distribution for each dotted key. Optuna knows a choice among values by its number."""

    distributions: dict[str, BaseDistribution]
    choices: dict[str, list[Any]] = field(default_factory=dict)
    present: dict[str, Any] = field(default_factory=dict)  # the point of the present params, if it is known

    def changes(self, point: Mapping[str, Any]) -> Changes:
        """The params that one of Optuna's points stands for."""
        return {key: self._value(key, point[key]) for key in self.distributions if key in point}

    def points(self) -> Iterator[dict[str, Any]]:
        """Every point of a space of choices and whole numbers. Of a range of floats, only the ends."""
        for values in product(*map(_values, self.distributions.values())):
            yield dict(zip(self.distributions, values, strict=True))

    def extremes(self) -> Iterator[Changes]:
        """Each choice and each end of a range, alone."""
        for key, distribution in self.distributions.items():
            values = _values(distribution)
            for value in values if key in self.choices else (values[0], values[-1]):
                yield self.changes({key: value})

    def _value(self, key: str, drawn: Any) -> Any:
        distribution = self.distributions[key]
        if key in self.choices:
            return self.choices[key][drawn]
        if isinstance(distribution, FloatDistribution) and drawn != self.present.get(key):
            return min(max(float(f"{drawn:.{DIGITS}g}"), distribution.low), distribution.high)
        return drawn


def default_space(settings: Settings, kind: Kind) -> Space:
    """The recipe's settings that bear on this model, each around its present value."""
    recipe = settings.learners[kind].recipe
    words = not (settings.encoder.model or settings.encoder.vectors)
    idle = {
        "item_id_lr": not recipe.item_embedding,
        "similarity_lr": kind == "log",
        "word_lr": not words,
        "lora_lr": not (settings.encoder.model and settings.tune.layers and settings.tune.lora),
        "temperature": "temperature" not in recipe.scorer,
    }
    distributions: dict[str, BaseDistribution] = {}
    present: dict[str, Any] = {}
    for name, factor in FACTORS.items():
        if (value := getattr(recipe, name)) and not idle.get(name):
            low, high = (float(f"{end:.{DIGITS}g}") for end in (value / factor, value * factor))
            distributions[f"recipe.{name}"] = FloatDistribution(low, high, log=True)
            present[f"recipe.{name}"] = value
    if kind == "log" or words:
        distributions["recipe.dropout"] = FloatDistribution(0, max(MOST_DROPOUT, recipe.dropout))
        present["recipe.dropout"] = recipe.dropout
    choices = {}
    for name in ("batch_size", "width") if kind == "log" else ("batch_size", "width", "negatives"):
        value = getattr(recipe, name)
        choices[f"recipe.{name}"] = list(dict.fromkeys([value, max(1, value // 2), 2 * value]))
        present[f"recipe.{name}"] = 0
    return Space(distributions | _numbered(choices), choices, present)


def own_space(words: Sequence[str]) -> Space:
    """From words such as `model=sasrec,nrms` and `recipe.lr=1e-4..1e-2`."""
    if bare := [word for word in words if "=" not in word]:
        raise OnceError(f"{bare[0]} is neither KEY=A,B nor KEY=LOW..HIGH.")
    distributions: dict[str, BaseDistribution] = {}
    choices = {}
    for key, values in assignments(words, ()).items():
        if FIXED.match(key):
            raise OnceError(
                f"{key} cannot be searched: all trials share their validation cases and their seed. "
                "Set it in params.yaml."
            )
        if len(values) == 1 and re.search(r"\d\.\.", str(values[0])):
            distributions[key] = _range(key, values[0])
        else:
            choices[key] = values
    return Space(distributions | _numbered(choices), choices)


def _range(key: str, text: str) -> BaseDistribution:
    """Of whole numbers if both ends are written so, and on a log scale if it spans a factor of ten."""
    ends = text.split("..")
    try:
        low, high = map(float, ends)
    except ValueError:
        low = high = 0
    if not 0 <= low < high < float("inf"):
        raise OnceError(f"{key}={text} is not a range of two rising numbers, as in 1e-4..1e-2.")
    log = 0 < 10 * low <= high
    if all(end.isdecimal() for end in ends):
        return IntDistribution(int(low), int(high), log=log)
    return FloatDistribution(low, high, log=log)


def _numbered(choices: Mapping[str, Sequence[Any]]) -> dict[str, BaseDistribution]:
    return {key: CategoricalDistribution(range(len(values))) for key, values in choices.items()}


def _values(distribution: Any) -> Sequence[Any]:
    if isinstance(distribution, CategoricalDistribution):
        return distribution.choices
    if isinstance(distribution, IntDistribution):
        return range(distribution.low, distribution.high + 1)
    return distribution.low, distribution.high
