"""The plan of the `ingest` stage."""

from pathlib import Path
from typing import Any

from once.config.datasets import IngestPlan
from once.config.settings import Settings
from once.data.files.download import identify
from once.data.sets.sources import raw_files


def ingest_plan(settings: Settings) -> IngestPlan:
    dataset = settings.dataset
    shaping = _file_names(dataset.model_dump(exclude={"source", "release", "domain", "fields"}))
    shaping |= {"history": dataset.kept_clicks, "own_fields": dataset.own_fields}
    return IngestPlan(dataset=shaping, files=identify(raw_files(dataset)))


def shown_dataset(settings: Settings) -> dict[str, Any]:
    """The data set's settings as a report shows them, with no path."""
    dataset = settings.dataset
    shown = _file_names(dataset.model_dump(mode="json", exclude={"source", "release"}))
    return shown | {"history": dataset.kept_clicks, "fields": settings.fields}


def _file_names(dataset: dict[str, Any]) -> dict[str, Any]:
    return dataset | {key: Path(dataset[key]).name for key in ("items", "interactions") if dataset.get(key)}
