"""The test split → the scores of recommenders that need no training."""

import pyarrow as pa
import pyarrow.parquet as pq

from once.assembly import untuned_layers
from once.config.training import BaselinesPlan
from once.dire.reader import HiddenStates
from once.dire.states import States
from once.evaluation import baselines
from once.runtime.device import Compute
from once.steps.run import encoder_folder
from once.training.impressions import Augmentations, Impressions
from once.workspace.paths import DATA, INGEST, Workspace, output, read_plan


def main(workspace: Workspace) -> None:
    plan = read_plan("baselines", BaselinesPlan)
    additions, tokens = (
        Augmentations.read(INGEST, None, None),
        pq.read_table(DATA / "tokenize/tokens.parquet"),
    )
    train, test = (Impressions.read(INGEST, split, additions) for split in ("train", "test"))
    if plan.cache.revision:
        states, compute = States([DATA / "cache"]), Compute.choose(exact=plan.cache.exact)
        model = encoder_folder("baselines", plan.cache.revision) if plan.tuned_layers else None
        top, openings = untuned_layers(model, states, compute), tokens["opening"].to_numpy()
        reader = HiddenStates(states=states, top=top, skipped=openings, compute=compute)
        text = baselines.state_similarity_scores(reader, test)
    else:
        text = baselines.word_similarity_scores(tokens, test)
    scores = {
        "random": baselines.random_scores(test),
        "popularity": baselines.popularity_scores(train, test),
        "item_knn": baselines.item_knn_scores(train, test),
        "text_similarity": text,
    }
    with output("baselines") as folder:
        pq.write_table(
            pa.table(scores).cast(pa.schema(dict.fromkeys(scores, "float32"))), folder / "scores.parquet"
        )
