"""Training and evaluation on a generated log with an item for every 20 events: one epoch, and the final fit.

python -m benchmarks.large_log 10000000
"""

import argparse
import json
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
import yaml

from benchmarks.workspaces import prepare, stage

EVENTS_PER_ITEM = 20
EVENTS_PER_USER = 25
TOPIC_SIZE = 200
CASES = 5000


def write_log(folder: Path, events: int) -> None:
    """Each user keeps mostly to one topic, which the titles name. Within a topic, a few items are popular."""
    rng = np.random.default_rng(0)
    items = np.arange(events // EVENTS_PER_ITEM)
    topics = len(items) // TOPIC_SIZE
    titles = [f"topic{item // TOPIC_SIZE} word{rng.integers(5000)}" for item in items]
    pl.DataFrame({"item_id": items, "title": titles}).write_csv(folder / "items.csv")
    activity = np.cumsum(rng.lognormal(size=events // EVENTS_PER_USER))
    users = np.searchsorted(activity, activity[-1] * rng.random(events))
    topic = np.where(rng.random(events) < 0.8, users % topics, rng.integers(topics, size=events))
    table = {
        "user_id": users,
        "item_id": topic * TOPIC_SIZE + (TOPIC_SIZE * rng.random(events) ** 3).astype(int),
        "timestamp": rng.integers(16 * 10**8, 17 * 10**8, events),
    }
    pl.DataFrame(table).write_csv(folder / "events.csv")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("events", type=int)
    events = parser.parse_args().events
    with tempfile.TemporaryDirectory() as scratch:
        (raw := Path(scratch, "raw")).mkdir()
        write_log(raw, events)
        folder = prepare(
            Path(scratch, "work"),
            dataset="tables",
            source=str(raw),
            encoder="words",
            augment="none",
            train={"epochs": 1},
            overrides={"dataset": {"cases": CASES}},
        )
        for name in yaml.safe_load((folder / "dvc.yaml").read_bytes())["stages"]:
            seconds, peak = stage(folder, name)
            print(f"{name}: {seconds:.0f} s at {peak:.1f} GiB", flush=True)
        top_k = json.loads((folder / "metrics.json").read_bytes())["top_k"]
    best = max(figures["ndcg@10"] for figures in top_k["baselines"].values())
    print(f"nDCG@10 {top_k['test']['ndcg@10']:.4f}, and the best baseline's {best:.4f}")


if __name__ == "__main__":
    main()
