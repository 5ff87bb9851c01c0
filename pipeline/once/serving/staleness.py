"""When updates no longer do, and a model should be trained anew."""

from once.serving.bundle import Bundle

MOST_NEW_EVENTS = 0.3  # as a share of those that it was trained on
MOST_UNLEARNT_EVENTS = 0.1  # likewise, for a model whose weights no update changes
MOST_NEW_ITEMS = 0.3


def retraining_due(bundle: Bundle) -> str | None:
    """Why a full training is due, or None if it is not."""
    past = bundle.provenance
    events = max(len(bundle.counted) - past.added_events, 1)
    items = len(bundle.items) - past.added_items
    reasons = []
    most = MOST_NEW_EVENTS if past.learning else MOST_UNLEARNT_EVENTS
    if len(bundle.counted) and past.added_events > most * events:
        reasons.append(f"its log has grown by {past.added_events / events:.0%} since its training")
    if past.added_items > MOST_NEW_ITEMS * items:
        reasons.append(f"its catalogue has grown by {past.added_items / items:.0%} since its training")
    if past.erased_users:
        reasons.append("its shared weights were trained with users who have been erased")
    return ", and ".join(reasons) or None
