"""The test split → the scores of recommenders that need no training."""

import pyarrow as pa
import pyarrow.parquet as pq

from once.dire.states import MANIFEST, States
from once.evaluation import baselines
from once.layout import DATA, INGEST, output
from once.training.impressions import Additions, Impressions


def main() -> None:
    additions, tokens = Additions.read(INGEST, None, None), pq.read_table(DATA / "tokenize/tokens.parquet")
    train, test = (Impressions.read(INGEST, split, additions) for split in ("train", "test"))
    if (DATA / "cache" / MANIFEST).exists():
        text = baselines.state_similarity_scores(States([DATA / "cache"]), tokens["opening"].to_numpy(), test)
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
