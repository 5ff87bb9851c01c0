"""Compare titles, or find the items nearest to one."""

from argparse import ArgumentParser
from dataclasses import asdict
from itertools import combinations
from pathlib import Path
from typing import TYPE_CHECKING

from once.cli.ranking import add_ranking_arguments, open_bundle, show

if TYPE_CHECKING:
    from once.serving.model import Model


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("titles", nargs="+", metavar="TITLE")
    add_ranking_arguments(parser)


def run(
    *,
    titles: list[str],
    k: int,
    as_json: bool,
    trust: bool,
    exported: Path | None,
    seed: int | None,
    evaluated: bool,
) -> None:
    from once.serving.model import Model

    model = Model(open_bundle(exported, seed, trust, evaluated))
    if len(titles) == 1:
        show([asdict(item) for item in model.similar(titles[0], k=k)], as_json=as_json)
    else:
        show(_pairs(model, titles), as_json=as_json)


def _pairs(model: "Model", titles: list[str]) -> list[dict[str, object]]:
    """As in the paper's Figure 2, a pair's distance is 1 - cosine, relative to that of the first pair."""
    import numpy as np

    vectors = model.encode(titles)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    cosines = {
        (a, b): min(1.0, float(vectors[a] @ vectors[b])) for a, b in combinations(range(len(titles)), 2)
    }
    unit = 1 - cosines[0, 1]
    return [
        {
            "first": titles[a],
            "second": titles[b],
            "cosine": cosine,
            "distance": (1 - cosine) / unit if unit > 1e-6 else None,
        }
        for (a, b), cosine in cosines.items()
    ]
