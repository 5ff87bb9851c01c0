"""What the released GPT-3.5 profiles and generated books add on a log of the release's readers.

    python -m benchmarks.borrowed_profiles LOG RELEASE [--split cold-items]

A reader's own replies were written from their whole history, targets included, so they cannot be used. Each
reader instead borrows the replies of other readers whose whole history lies within their own snapshot.
"""

import argparse
import json
import logging
from collections import defaultdict
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl
import torch
import yaml

from once.arrays.ragged import Array
from once.assembly import build_reranker, load_recommender
from once.config.params import resolve
from once.data import release_files
from once.data.release_histories import read_histories, read_ids
from once.evaluation.scoring import measure_reranked
from once.evaluation.text_evidence import paired_gain
from once.genre.shapes import json_objects
from once.models.index import ItemVectors
from once.steps import trained
from once.steps.plan import write_plans
from once.workspace.paths import Workspace

FIELDS = ["title", "description"]
TRAINING = ("tokenize", "tokenize_synthetic", "cache", "cache_synthetic", "train")


def run(workspace: Workspace, params: dict[str, object], *stages: str) -> None:
    workspace.params.write_text(yaml.safe_dump(params))
    write_plans(workspace, resolve(params))
    for stage in stages:
        import_module(f"once_stages.{stage}").main(workspace)


def lenders(workspace: Workspace, release: Path) -> Iterator[tuple[int, list[int]]]:
    """Each reader, with the release's numbers of the readers whom they borrow from, longest history first."""
    files = {role: release / name for role, name in release_files.user_files("book").items()}
    released = read_histories(files)
    distinct = {frozenset(released[name]): (n, name) for n, name in enumerate(read_ids(files["users"]))}
    by_book = defaultdict(list)
    for books in filter(None, distinct):
        by_book[min(books)].append(books)
    ids = pl.read_parquet(workspace.folder("ingest") / "items.parquet")["item_id"].to_list()
    users = pl.read_parquet(workspace.folder("ingest") / "users.parquet")
    for user, (user_id, snapshot) in enumerate(users.select("user_id", "history").rows()):
        own = [ids[item] for item in snapshot]
        inside = [books for book in reversed(own) for books in by_book[book] if books.issubset(own)]
        found = [distinct[books] for books in sorted(inside, key=len, reverse=True)]
        if numbers := [number for number, name in found if name != user_id]:
            yield user, numbers


def borrow(workspace: Workspace, release: Path) -> None:
    """Fill the empty tables of `profile` and `generate`."""

    def replies(name: str, key: str) -> dict[int, object]:
        lines = map(json.loads, (release / name).read_text().splitlines())
        return {line["uid"]: line[key] for line in lines}

    interests = replies("user_profiler.log", "interest")
    books = [replies(f"generator_v{n}.log", "book") for n in (1, 2)]
    profiles = []
    generated = []
    for user, numbers in lenders(workspace, release):
        topics = {str(term).casefold() for number in numbers for term in interests.get(number) or []}
        profiles.append({"user": user, "topics": sorted(topics), "regions": []})
        found = [book for log in books for book in json_objects(str(log.get(numbers[0], "")))[:1]]
        generated += [{"user": user} | {name: str(book.get(name, "")) for name in FIELDS} for book in found]
    for path, rows in (("profile/profiles", profiles), ("generate/items", generated)):
        file = workspace.data / f"{path}.parquet"
        empty = pl.read_parquet(file)
        table = pl.concat([empty, pl.DataFrame(rows)], how="diagonal_relaxed").cast(empty.schema)
        table.fill_null("").write_parquet(file)


def tested(workspace: Workspace, readers: Array) -> tuple[Array, Array]:
    """The reader and the nDCG@10 of each of these readers' test cases that follows their snapshot."""
    manifest = trained.read_manifest(workspace)
    data = trained.read_data(workspace, manifest)
    cases = data.cases("test")
    chosen = np.flatnonzero(np.isin(cases.at.user, readers) & cases.users.after_snapshot)
    print(f"{len(chosen):,} of {len(cases):,} test cases have borrowed replies.")
    cases = cases.take(chosen)
    weights = trained.read_seed(workspace, manifest.seeds[0])
    items = ItemVectors(weights["items"], torch.tensor(data.categories))
    log = data.log.through(manifest.counted_for_test)
    reranker = build_reranker(
        manifest.config, load_recommender(manifest.config, weights), items, log, weights
    )
    assert reranker is not None
    return cases.at.user, measure_reranked(reranker, data, cases, "test").ranks.metrics()["ndcg@10"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("log", type=Path, help="the readers' books and interactions, as for dataset: tables")
    parser.add_argument("release", type=Path, help="the release's goodreads folder")
    parser.add_argument("--split", default="leave-one-out")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    release = arguments.release.resolve()
    plain = {
        "dataset": "tables",
        "source": str(arguments.log.resolve()),
        "domain": "book",
        "encoder": "minilm",
        "tune": {"layers": 0},
        "augment": "none",
        "llm": "release",
        "train": {"seeds": [arguments.seed]},
        "overrides": {
            "dataset": {"split": arguments.split, "fields": FIELDS},
            "recipe": {"final_epochs": 0},
            "llm": {"source": str(release)},
        },
    }
    with TemporaryDirectory() as folder:
        workspace = Workspace(Path(folder))
        run(workspace, plain, "ingest", "summarize", "profile", "generate", "chain")
        readers = np.array([user for user, _ in lenders(workspace, release)])
        run(workspace, plain, *TRAINING)
        users, before = tested(workspace, readers)
        borrow(workspace, release)
        run(workspace, plain | {"augment": "up+cg"}, *TRAINING)
        after = tested(workspace, readers)[1]
    gain, error = paired_gain(after - before, users)
    print(f"Their nDCG@10: {before.mean():.4f} without, {after.mean():.4f} with ({gain:+.4f} ± {error:.4f}).")


if __name__ == "__main__":
    main()
