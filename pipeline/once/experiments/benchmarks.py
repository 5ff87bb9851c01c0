"""Published figures on the common top-k benchmarks, which are recognised by their data's own statistics."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from once.config.params import PRESETS, read_params
from once.report.evaluations import is_log

FILE = PRESETS / "benchmarks.yaml"


@dataclass(frozen=True)
class Benchmark:
    """A log under leave-one-out, and what has been published on it."""

    name: str
    users: int
    items: int
    events: int
    published: dict[str, dict[str, dict[str, float]]]  # by source, then by model, then by metric

    def figures(self, metrics: Sequence[str]) -> dict[str, dict[str, float]]:
        """Each model's figures among these metrics, under its name and the number of its source."""
        return {
            f"{model} [{number}]": figures
            for number, models in enumerate(self._sources(metrics).values(), 1)
            for model, figures in models.items()
        }

    def citations(self, metrics: Sequence[str]) -> str:
        sources = (f"[{number}] {source}" for number, source in enumerate(self._sources(metrics), 1))
        return f"Numbered rows are as published, and were not run here: {'; '.join(sources)}."

    def _sources(self, metrics: Sequence[str]) -> dict[str, dict[str, dict[str, float]]]:
        keys = {metric: metric.replace("hr@", "recall@") for metric in metrics}  # equal, with one target
        sources = {
            source: {
                model: asked
                for model, figures in models.items()
                if (asked := {metric: figures[key] for metric, key in keys.items() if key in figures})
            }
            for source, models in self.published.items()
        }
        return {source: models for source, models in sources.items() if models}


def recognise(summary: Mapping[str, Any]) -> Benchmark | None:
    """The benchmark that a run's data is, if it was split and ranked as the published ones were."""
    if not is_log(summary) or summary["split"] != "leave-one-out" or summary["repeats"]:
        return None
    statistics = summary["statistics"]
    test_cases = statistics["splits"]["test"]["impressions"]
    for name, fields in read_params(FILE).items():
        benchmark = Benchmark(name, **fields)
        ours = (statistics["users"], test_cases, statistics["positives"], statistics["negatives"])
        # A catalogue may also list items that nobody chose, which can only lower a figure.
        if (
            ours == (benchmark.users, benchmark.users, benchmark.events, 0)
            and statistics["items"] >= benchmark.items
        ):
            return benchmark
    return None
