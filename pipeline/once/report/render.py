"""Fill a page's template. Every value is escaped."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from once.report import evaluations
from once.report.charts import line_chart
from once.report.verdict import verdict
from once.runtime.text_tables import MARKS, Bold, numeric_columns

TASKS = {
    "summarize": "Summarizer (CS)",
    "profile": "Profiler (UP)",
    "generate": "Generator (CG)",
    "chain": "Chain (UP→CG)",
}


def render(page: str, **values: object) -> str:
    loader = FileSystemLoader(Path(__file__).with_name("pages"))
    pages = Environment(
        loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    pages.filters |= {
        "percent": evaluations.percent,
        "signed": evaluations.signed,
        "share_of": lambda part, whole: f"{part / whole:.2%}",
        "counted": _counted,
        "flat": flat,
        "shown": _shown,
        "parsed": json.loads,
    }
    pages.tests["bold"] = lambda cell: isinstance(cell, Bold)
    pages.globals |= {
        "verdict": verdict,
        "line_chart": line_chart,
        "numeric_columns": numeric_columns,
        "model_name": evaluations.model_name,
        "is_log": evaluations.is_log,
        "is_sampled": evaluations.is_sampled,
        "stopping_curve": evaluations.stopping_curve,
        "main_evaluation": evaluations.main_evaluation,
        "short_list_evaluation": evaluations.short_list_evaluation,
        "BASELINES": evaluations.BASELINES,
        "TASKS": TASKS,
        "MARKS": MARKS,
    }
    return pages.get_template(page).render(**values)


def flat(tree: Mapping[str, Any], above: str = "") -> dict[str, Any]:
    """A nested mapping as a flat one, whose keys are joined with dots."""
    leaves: dict[str, Any] = {}
    for key, value in tree.items():
        leaves |= flat(value, f"{above}{key}.") if isinstance(value, dict) else {f"{above}{key}": value}
    return leaves


def _counted(count: int, plural: str) -> str:
    return f"{count:,} {plural.removesuffix('s') if count == 1 else plural}"


def _shown(value: object) -> str:
    if isinstance(value, dict):
        return " · ".join(f"{key}: {_shown(part)}" for key, part in value.items() if part not in ("", []))
    if isinstance(value, list):
        separator = "; " if any(isinstance(part, dict) for part in value) else ", "
        return separator.join(map(_shown, value)) or "none"
    if value is None or isinstance(value, bool):
        return json.dumps(value)
    return f"{value:,}" if isinstance(value, int) else str(value)
