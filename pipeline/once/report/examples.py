"""Some test users: what they had chosen, what the model picked and why, and what they chose next."""

import numpy as np

from once.arrays.ragged import Array
from once.data.examples import Cases
from once.evaluation.scoring import score_shown
from once.report.evaluated import EvaluatedModel
from once.report.outcomes import Figures
from once.storage.hashing import derive_seed

USERS = 4
TITLES = 5


def examples(model: EvaluatedModel, cases: Cases, ranks: Array | None) -> list[Figures]:
    """Users with a history, drawn by lot and not by their result. `ranks` are those of a log's targets."""
    rows = np.flatnonzero(cases.builder.log.history_lengths(cases.at))
    rows = np.random.default_rng(derive_seed("examples")).permutation(rows)
    firsts = np.sort(np.unique(cases.at.user[rows], return_index=True)[1])
    return [
        _example(model, cases.take(np.array([row])), None if ranks is None else float(ranks[row]))
        for row in rows[firsts[:USERS]]
    ]


def _example(model: EvaluatedModel, case: Cases, rank: float | None) -> Figures:
    def item(row: int) -> Figures:
        return {name: model.data.items[name][row].as_py() for name in ("item_id", "title")}

    targets = case.targets.values.tolist()
    if rank is None:
        shown = case.shown.values
        order = shown[np.lexsort((shown, -score_shown(model.recommender, model.items, case)))]
        held_out = [item(row) | {"rank": n} for n, row in enumerate(order.tolist(), 1) if row in targets]
    else:
        order = model.top(case, TITLES).values
        held_out = [item(targets[0]) | {"rank": round(rank)}]
    picks = order[:TITLES]
    reasons = model.reasons(case, picks).tolist() if len(picks) else []
    history = case.builder.log.histories(case.at, None).values
    return {
        "user_id": model.data.user_ids[int(case.at.user[0])].as_py(),
        "history_length": len(history),
        "history": [item(row) for row in history[-TITLES:].tolist()],
        "picks": [
            item(row) | {"because": item(reason)["title"], "held_out": row in targets}
            for row, reason in zip(picks.tolist(), reasons, strict=True)
        ],
        "held_out": held_out[:TITLES],
        "shown": len(order) if rank is None else None,
    }
