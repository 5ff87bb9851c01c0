"""What a loaded model's queries cost, and how much of `recommend`'s top ten its shortcuts keep.

python -m benchmarks.queries MODEL [--users 300] [--vectors]

MODEL is an export of any size: see `benchmarks.exports`.
"""

from argparse import ArgumentParser
from functools import partial
from pathlib import Path
from statistics import mean, median

import numpy as np
import torch

import once
from benchmarks.measure import timed
from once.serving import ranking
from once.serving.categories import names_in
from once.serving.model import Model
from once.serving.requests import Request
from once.serving.results import Recommendations

BATCH = 32
SEARCHED = 200


def speeds(model: Model, users: list[str]) -> None:
    rng = np.random.default_rng(0)
    some = [model.item_ids[row] for row in rng.integers(len(model.item_ids), size=1000)]
    kinds = {
        "a known user": {},
        "with a visit": {"history": some[:3]},
        "with 100 excluded": {"exclude": some[:100]},
        "in a category": {
            "categories": sorted(names_in(model.bundle.items["category"][0].as_py() or ""))[:1]
        },
        "among 1,000 ids": {"candidates": some},
        "with variety": {"variety": 0.3},
        "with an unseen title": {"history": ["A gentle cream for dry winter hands"]},
    }
    plain = None
    for kind, arguments in kinds.items():
        alone = median(timed(partial(model.recommend, user=user, **arguments)) for user in users[:BATCH])
        requests = [Request(user=user, **arguments) for user in users]
        batches = [requests[start : start + BATCH] for start in range(0, len(users), BATCH)]
        batches = batches[:1] if "unseen" in kind else batches
        batched = median(timed(partial(model.recommend_many, batch)) / len(batch) for batch in batches)
        plain = plain or alone
        print(f"{kind:21} {1000 * alone:5.1f} ms ({alone / plain:.2f}x), {1000 * batched:5.2f} ms in a batch")


def kept(found: list[Recommendations], wanted: list[Recommendations]) -> float:
    pairs = zip(found, wanted, strict=True)
    return mean(
        len({x.item_id for x in some} & {x.item_id for x in best}) / len(best) for some, best in pairs
    )


def against_exact(model: Model, users: list[str]) -> None:
    requests = [Request(user=user) for user in users]
    found = model.recommend_many(requests)
    ranking.EXACT_ITEMS = len(model.item_ids)
    print(f"The search by estimates keeps {kept(found, model.recommend_many(requests)):.1%}")


def through_usearch(model: Model, users: list[str]) -> None:
    from usearch.index import Index

    vectors = model.item_vectors()
    index = Index(ndim=vectors.shape[1], metric="ip", dtype="f32")
    index.add(np.arange(len(vectors)), vectors)
    wanted = model.recommend_many([Request(user=user) for user in users])
    rows = index.search(model.user_vectors(users), SEARCHED).keys
    calls = [
        partial(model.rerank, [model.item_ids[row] for row in found], user=user)
        for user, found in zip(users, rows, strict=True)
    ]
    share = kept([call() for call in calls], wanted)
    print(
        f"usearch's top {SEARCHED}, re-ranked in {1000 * median(map(timed, calls)):.1f} ms, keep {share:.1%}"
    )


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("--users", type=int, default=320)
    parser.add_argument("--vectors", action="store_true", help="measure a search by vectors instead")
    given = parser.parse_args()
    model = once.load(given.model)
    print(f"{len(model.item_ids):,} items, {torch.get_num_threads()} threads")
    users = np.random.default_rng(0).choice(model.user_ids, given.users).tolist()
    if given.vectors:
        through_usearch(model, users)
        return
    print(f"Warming up takes {timed(model.warm_up):.1f} s")
    speeds(model, users)
    if len(model.item_ids) > ranking.EXACT_ITEMS:
        against_exact(model, users)


if __name__ == "__main__":
    main()
