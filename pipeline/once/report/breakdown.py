"""Accuracy and exposure, by how popular an item is and by how long a user's history is."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from once.arrays.ragged import Array, Ragged
from once.data.examples import Cases
from once.data.schema import NEW_USER_CLICKS
from once.report.outcomes import Figures, Outcomes

# The lowest count of each band.
POPULARITY_BANDS = (0, 1, 5, 20, 100, 500, 5000)
HISTORY_BANDS = (0, 1, NEW_USER_CLICKS + 1, 11, 21, 51, 201)
HEAD_SHARE = 0.1  # of the items, those that count as the most popular


@dataclass(frozen=True)
class Exposure:
    """The items that the model puts before the user of each of some cases."""

    cases: Cases
    items: Ragged

    @staticmethod
    def of_first_places(cases: Cases, scores: Array) -> "Exposure":
        """The best of the items that each impression showed. Their order there never breaks a tie."""
        shown = cases.shown
        ordered = shown.with_values(shown.values[np.lexsort((shown.values, -scores, shown.rows))])
        return Exposure(cases, ordered.where(ordered.columns == 0))


def by_popularity(outcomes: Outcomes, exposure: Exposure, popularity: Array, ranked: Array) -> list[Figures]:
    """A row for each band of items. `popularity` has every item's count, and `ranked` the candidates."""
    return [
        {
            "band": band,
            "items": int(inside[ranked].sum()),
            "accuracy": outcomes.figures(inside[outcomes.items]),
            "targets": _share(inside[outcomes.items]),
            "slots": _share(inside[exposure.items.values]),
        }
        for band, inside in _bands(popularity, POPULARITY_BANDS)
        if inside[ranked].any()
    ]


def by_history(outcomes: Outcomes, exposure: Exposure, popularity: Array) -> list[Figures]:
    """A row for each band of histories, with the shares of its targets and slots that are popular items."""
    head = popularity > np.quantile(popularity, 1 - HEAD_SHARE)
    targets = _bands(_history_lengths(outcomes.cases)[outcomes.rows], HISTORY_BANDS)
    slots = dict(_bands(_history_lengths(exposure.cases)[exposure.items.rows], HISTORY_BANDS))
    return [
        {
            "band": band,
            "accuracy": outcomes.figures(inside),
            "targets": _share(head[outcomes.items[inside]]),
            "slots": _share(head[exposure.items.values[slots[band]]]),
        }
        for band, inside in targets
        if inside.any()
    ]


def _bands(counts: Array, lowest: Sequence[int]) -> Iterator[tuple[str, Array]]:
    """Each band's label, and which of the counts lie in it."""
    for low, above in zip(lowest, [*lowest[1:], None], strict=True):
        if above is None:
            yield f"{low:,}+", counts >= low
        else:
            label = f"{low:,}" if above == low + 1 else f"{low:,} to {above - 1:,}"
            yield label, (counts >= low) & (counts < above)


def _history_lengths(cases: Cases) -> Array:
    return cases.builder.log.history_lengths(cases.at)


def _share(flags: Array) -> float | None:
    return float(flags.mean()) if len(flags) else None
