"""The plan of the `ingest` stage."""

import inspect
from pathlib import Path
from typing import Any

from once.config.datasets import Dataset, IngestPlan
from once.config.fingerprint import fingerprint
from once.config.settings import Settings
from once.data.files.download import identify
from once.storage.hashing import digest, file_digest


def ingest_plan(settings: Settings) -> IngestPlan:
    return dataset_plan(settings.dataset)


def dataset_plan(dataset: Dataset) -> IngestPlan:
    kind = type(dataset)
    return IngestPlan(
        dataset=dataset.shaping(),
        own_fields=dataset.own_fields,
        files=identify(dataset.files()),
        reader_code=digest(fingerprint(kind.__module__), file_digest(Path(inspect.getfile(kind)))),
    )


def shown_dataset(settings: Settings) -> dict[str, Any]:
    """The data set's settings as a report shows them, with no path."""
    dataset = settings.dataset
    shown = {key: value for key, value in dataset.shaping().items() if key != "_target_"}
    return shown | {"domain": dataset.domain, "fields": settings.fields}
