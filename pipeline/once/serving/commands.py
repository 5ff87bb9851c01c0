"""`once recommend`, `once similar` and `once export`."""

import json
from argparse import Namespace
from collections.abc import Sequence
from dataclasses import asdict
from itertools import chain, combinations
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq

from once.errors import OnceError
from once.runtime.text_tables import terminal
from once.serving.bundle import Bundle, read_workspace
from once.serving.export import read_export, write_export
from once.serving.model import Model
from once.storage.disk import atomic, read_json
from once.storage.hashing import file_digest
from once.workspace.paths import DATA, METRICS


def recommend(arguments: Namespace) -> None:
    bundle, candidates = _bundle(arguments), None
    if arguments.candidates:
        from once.data.files.candidates import read_candidates  # polars takes a while to load

        candidates = read_candidates(arguments.candidates, list(bundle.manifest.plan.text.fields))
    model = Model(bundle)
    if arguments.all is None:
        found = model.recommend(
            user=arguments.user, history=arguments.history, candidates=candidates, k=arguments.k
        )
        return _show([asdict(item) for item in found], arguments)
    blocks = model.recommend_all(candidates=candidates, k=arguments.k)
    first = next(blocks)
    with atomic(arguments.all) as scratch, pq.ParquetWriter(scratch, first.schema) as writer:
        for block in chain([first], blocks):
            writer.write_table(block)
    return print(f"Wrote the top {arguments.k} of {len(model.user_ids):,} users to {arguments.all}.")


def similar(arguments: Namespace) -> None:
    """As in the paper's Figure 2, a pair's distance is 1 - cosine, relative to that of the first pair."""
    model, titles = Model(_bundle(arguments)), arguments.titles
    if len(titles) == 1:
        return _show([asdict(item) for item in model.similar(titles[0], k=arguments.k)], arguments)
    vectors = model.encode(titles)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    cosines = {
        pair: min(1.0, float(vectors[pair[0]] @ vectors[pair[1]]))
        for pair in combinations(range(len(titles)), 2)
    }
    unit = 1 - cosines[0, 1]
    rows = [
        {
            "first": titles[a],
            "second": titles[b],
            "cosine": cosine,
            "distance": (1 - cosine) / unit if unit > 1e-6 else None,
        }
        for (a, b), cosine in cosines.items()
    ]
    return _show(rows, arguments)


def export(arguments: Namespace) -> None:
    bundle, evaluated = read_workspace(arguments.seed), DATA / "evaluate/manifest.json"
    weights = file_digest(DATA / f"train/seed-{bundle.seed}.safetensors")
    current = METRICS.exists() and evaluated.exists() and weights in read_json(evaluated)["models"]
    write_export(bundle, arguments.folder, read_json(METRICS) if current else None)
    print(f"Wrote {arguments.folder}. Load it with once.load, or pass it to --model.")


def _bundle(arguments: Namespace) -> Bundle:
    if arguments.model and arguments.seed is not None:
        raise OnceError("An exported model has one seed. Leave out --seed.")
    return read_export(Path(arguments.model)) if arguments.model else read_workspace(arguments.seed)


def _show(rows: Sequence[dict[str, object]], arguments: Namespace) -> None:
    if arguments.json:
        print(json.dumps(rows, indent=2))
    elif rows:
        cells = [
            [f"{cell:.4f}" if isinstance(cell, float) else str(cell or "") for cell in row.values()]
            for row in rows
        ]
        print(terminal(list(rows[0]), cells))
    else:
        print("No item is left that has not been read.")
