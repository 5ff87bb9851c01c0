"""The inputs that `train` and `evaluate` share."""

import pyarrow.parquet as pq

from once.config.plans import TrainPlan
from once.training.impressions import Additions
from once_stages.files import DATA, INGEST

SYNTHETIC = DATA / "tokenize_synthetic/tokens.parquet"
PROFILES = DATA / "profile/profiles.parquet"


def read_additions(plan: TrainPlan) -> Additions:
    return Additions.read(INGEST, SYNTHETIC, PROFILES if plan.profiles else None)


def count_items() -> int:
    return pq.read_metadata(INGEST / "items.parquet").num_rows
