"""Scoring and metrics at the size of MIND-small's dev set, and ranking its catalogue for one user.

python -m benchmarks.scoring
"""

from functools import partial
from statistics import median

import numpy as np
import pyarrow as pa
import torch
from sklearn.metrics import label_ranking_average_precision_score, ndcg_score, roc_auc_score
from tests.tiny import tokenizer

from benchmarks import shapes
from benchmarks.measure import timed
from once.assembly import build_recommender
from once.config.model import Sizes
from once.config.params import choices, resolve
from once.evaluation.metrics import ranking_metrics
from once.evaluation.scoring import score_shown
from once.models.index import ItemVectors
from once.serving.bundle import Bundle, KnownUsers
from once.serving.model import Model
from once.steps.planning import make_plans

IMPRESSIONS, ITEMS, PLAIN_IMPRESSIONS = 73_000, 65_000, 500
SIZES = Sizes(items=ITEMS, users=IMPRESSIONS, categories=19, topics=1, regions=1, words=0, word_width=0)
test = shapes.impressions(IMPRESSIONS, ITEMS)


def untrained(model: str, recipe: str) -> Bundle:
    plan = make_plans(resolve({"model": model, "recipe": recipe, "augment": "none"}))["train"]
    config = plan.model_config_for("impressions", repeats=False, sizes=SIZES)
    ids = np.arange(IMPRESSIONS).astype(str)
    weights = build_recommender(config).state_dict(prefix="recommender.")
    if recipe == "best":  # the worst case: so far open that no item can be skipped
        weights["recommender.gate"].fill_(10)
    return Bundle(
        config=config,
        seed=0,
        weights=weights,
        items=pa.table({"item_id": ids[:ITEMS], "title": ids[:ITEMS]}),
        vectors=ItemVectors(torch.randn(ITEMS, config.width), torch.tensor(shapes.categories(ITEMS))),
        users=KnownUsers(pa.chunked_array([ids]), test.builder, test.at, test.at.end),
        tokenizer=tokenizer(),
        base=lambda: None,
        plugins={},
        metrics=None,
        counted=test.builder.log.positive,
        final_fit=False,
    )


def evaluate(recipe: str) -> None:
    bundle = untrained("naml", recipe)
    recommender = build_recommender(bundle.config)
    table = bundle.vectors.table

    def plain() -> None:
        for row in range(PLAIN_IMPRESSIONS):
            labels, scores = (
                test.labels[row],
                table[test.shown[row]] @ table[test.users.history[row]].mean(dim=0),
            )
            roc_auc_score(labels, scores)
            for metric in (
                label_ranking_average_precision_score,
                *(partial(ndcg_score, k=k) for k in (1, 5, 10)),
            ):
                metric([labels], [scores.numpy()])

    rate = IMPRESSIONS / timed(
        lambda: ranking_metrics(test.labels, score_shown(recommender, bundle.vectors, test))
    )
    ratio = rate * timed(plain) / PLAIN_IMPRESSIONS
    print(f"naml, {recipe}: {rate:,.0f} impressions/s, {ratio:,.0f} times a loop over scikit-learn")


def main() -> None:
    for recipe in ("paper", "best"):
        evaluate(recipe)
    for name in choices("model"):
        times = []
        for recipe in ("paper", "best"):
            model, users = Model(bundle := untrained(name, recipe)), range(21)
            if build_recommender(bundle.config).interaction.pointwise:
                users = range(1)
            times.append(1000 * median(timed(partial(model.recommend, user=str(user))) for user in users))
        print(f"{name:11} ranks all items in {times[0]:,.1f} ms (paper), {times[1]:,.1f} ms (best)")


if __name__ == "__main__":
    main()
