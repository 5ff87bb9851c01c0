"""Compare titles, or find the items nearest to one."""

from argparse import ArgumentParser
from itertools import combinations
from typing import TYPE_CHECKING, Any

from once.cli.ranking import add_filter_arguments, add_ranking_arguments, open_model, show, show_items
from once.errors import OnceError

if TYPE_CHECKING:
    from once.serving.model import Model


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("titles", nargs="+", metavar="TITLE", help="several titles, or one id or title")
    add_filter_arguments(parser)
    add_ranking_arguments(parser)


def run(
    *,
    titles: list[str],
    exclude: list[str] | None,
    categories: list[str] | None,
    k: int,
    as_json: bool,
    **which: Any,
) -> None:
    if len(titles) > 1 and (exclude or categories):
        raise OnceError("--exclude and --category are for the neighbours of one item.")

    model = open_model(**which)
    if len(titles) == 1:
        show_items(model.similar(titles[0], k=k, exclude=exclude, categories=categories), as_json=as_json)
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
