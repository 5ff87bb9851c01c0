"""Trained models → metrics.json and the test split's predictions."""

from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
from safetensors.torch import load_file

from once.assembly import build_recommender
from once.config.plans import EvaluatePlan
from once.device import Compute
from once.evaluation.baselines import popularity_scores, random_scores
from once.evaluation.results import predictions, summarize
from once.evaluation.scoring import score
from once.evaluation.submission import write_submission
from once.ragged import Array
from once.training.impressions import Impressions
from once_stages.files import DATA, INGEST, output, read_plan, write_json
from once_stages.inputs import count_items, read_additions


def main() -> None:
    plan = read_plan("evaluate", EvaluatePlan)
    additions, device = read_additions(plan.train), Compute.choose().device
    train, validation, test = (
        Impressions.read(INGEST, s, additions) for s in ("train", "validation", "test")
    )

    def scores(split: Impressions, seed: int) -> Array:
        weights = load_file(DATA / "train" / f"seed-{seed}.safetensors", str(device))
        recommender = build_recommender(plan.train, additions, items=count_items()).to(device)
        recommender.load_state_dict(
            {name: weights[f"recommender.{name}"] for name in recommender.state_dict()}
        )
        return score(recommender, weights["items"], np.arange(len(weights["items"])), split)

    by_seed = {seed: scores(test, seed) for seed in plan.train.seeds}
    item_ids = pq.read_table(INGEST / "items.parquet", columns=["item_id"])["item_id"]
    folder = output("evaluate")
    pq.write_table(predictions(test, item_ids, by_seed), folder / "predictions.parquet")
    if len(unlabelled := Impressions.read(INGEST, "unlabelled", additions)):
        write_submission(folder / "prediction.zip", unlabelled, scores(unlabelled, plan.train.seeds[0]))

    figures = summarize(test, list(by_seed.values()))
    baselines = {"random": random_scores(test), "popularity": popularity_scores(train, test)}
    metrics = {
        "test": figures["all"],
        "new_users": figures["new"],
        "warm_users": figures["warm"],
        "baselines": {name: summarize(test, [values])["all"] for name, values in baselines.items()},
        "validation": summarize(validation, [scores(validation, seed) for seed in by_seed])["all"],
    }
    write_json(Path("metrics.json"), metrics | {"protocol": plan.protocol})
    print("test:", ", ".join(f"{name} {round(value or 0, 4)}" for name, value in figures["all"].items()))
