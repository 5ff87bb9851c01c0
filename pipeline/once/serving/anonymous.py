"""A model without its users, for histories that come with each request."""

from dataclasses import replace

import numpy as np

from once.assembly import TOTALS
from once.errors import OnceError
from once.models.evidence.totals import take_totals
from once.serving.bundle import Bundle
from once.serving.update_users import without_users

COUNTS = "once.models.evidence.counts.CountEvidence"
COUNTS_FROM_TOTALS = "once.models.evidence.totals.TotalsEvidence"


def anonymous(bundle: Bundle) -> Bundle:
    """The model less every user's id, events, profile and generated items. Their totals stay."""
    if not len(bundle.users.ids):
        return bundle
    config = bundle.config
    empty = replace(without_users(bundle, np.ones(len(bundle.users.ids), bool)), items=bundle.items)
    if config.evidence is None:
        return empty
    if (target := config.evidence["_target_"]) != COUNTS:
        raise OnceError(f"The evidence {target} is built from the users' events, so they cannot be left out.")
    totals = take_totals(replace(bundle.users.builder.log, positive=bundle.counted), config.sizes.items)
    return replace(
        empty,
        config=empty.config.model_copy(update={"evidence": {"_target_": COUNTS_FROM_TOTALS}}),
        weights=empty.weights | {TOTALS + name: tensor for name, tensor in totals.items()},
    )
