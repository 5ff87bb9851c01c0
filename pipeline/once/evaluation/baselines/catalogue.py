"""The baselines of a log, which score the whole catalogue.

Each takes its settings from validation cases, and then counts every row before the test split.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import TypeVar

import numpy as np

from once.arrays.ragged import Array, Ragged
from once.data.examples import Cases
from once.data.ingested import Ingested
from once.evaluation.baselines import ease, transitions
from once.evaluation.baselines.features import Features, unit_rows
from once.evaluation.baselines.neighbours import item_knn_scores, nearest_by_users, text_scores
from once.evaluation.top_k import Ranker, rank_targets
from once.storage.hashing import derive_seed

TUNING_CASES = 3000
DECAYS = (0.0, 1.0, 2.0)
PENALTIES = (30.0, 300.0, 3000.0)
EASE_TUNING_ITEMS = 3000
LONGEST = 1000  # of a user's newest positives, beyond which they cost much and tell little
KNN_LONGEST = 200

Scores = Callable[[Ragged], Array]  # from histories to `[histories, items]`
Setting = TypeVar("Setting")


def catalogue_baselines(data: Ingested, text: Features) -> Iterator[tuple[str, Ranker]]:
    """Each baseline in turn, so that only one is in memory."""
    items = len(data.items)
    validation = data.cases("validation")
    validation = validation.take(validation.sample(TUNING_CASES))

    def positives(split: str, limit: int | None = None) -> Ragged:
        return data.log.through(split).histories(data.log.latest(), limit)

    def best(settings: Iterable[Setting], fit: Callable[[Setting], Scores]) -> Setting:
        def ndcg(setting: Setting) -> float:
            ranks, _ = rank_targets(_ranker(fit(setting)), validation, items, data.catalogue("validation"))
            return float(ranks.metrics()["ndcg@10"].mean())

        return max(settings, key=ndcg)

    rng = np.random.default_rng(derive_seed("random baseline"))
    yield "random", lambda cases: rng.random((len(cases), items), np.float32)

    counts = np.bincount(positives("validation").values, minlength=items).astype(np.float32)
    yield "popularity", lambda cases: np.tile(counts, (len(cases), 1))

    def knn(split: str) -> Callable[[float], Scores]:
        neighbours = nearest_by_users(positives(split, KNN_LONGEST), items)
        return lambda decay: partial(item_knn_scores, neighbours=neighbours, decay=decay)

    decay = best(DECAYS, knn("train"))
    yield "item_knn", _ranker(knn("validation")(decay))

    by_text = partial(text_scores, unit=unit_rows(text))
    yield (
        "text_similarity",
        _ranker(partial(by_text, decay=best(DECAYS, lambda decay: partial(by_text, decay=decay)))),
    )

    trained = positives("train")
    settings = best(
        transitions.GRID, lambda settings: transitions.Transitions(trained, items, **settings).scores
    )
    yield "transitions", _ranker(transitions.Transitions(positives("validation"), items, **settings).scores)

    if np.count_nonzero(counts) <= ease.MAX_ITEMS:
        penalty = best(
            PENALTIES, lambda value: ease.Ease(trained, items, penalty=value, most=EASE_TUNING_ITEMS).scores
        )
        yield "ease", _ranker(ease.Ease(positives("validation"), items, penalty=penalty).scores)


def _ranker(scores: Scores) -> Ranker:
    def rank(cases: Cases) -> Array:
        return scores(cases.builder.log.histories(cases.at, LONGEST))

    return rank
