"""The plan of the `ingest` stage."""

from typing import Any

from once.config.datasets import Dataset, IngestPlan
from once.config.settings import Settings
from once.data.files.download import identify


def ingest_plan(settings: Settings) -> IngestPlan:
    return dataset_plan(settings.dataset)


def dataset_plan(dataset: Dataset) -> IngestPlan:
    files = identify(dataset.files())
    return IngestPlan(dataset=dataset.shaping(), own_fields=dataset.own_fields, files=files)


def shown_dataset(settings: Settings) -> dict[str, Any]:
    """The data set's settings as a report shows them, with no path."""
    dataset = settings.dataset
    shown = {key: value for key, value in dataset.shaping().items() if key != "_target_"}
    return shown | {"domain": dataset.domain, "fields": settings.fields}
