"""ONCE: content-based recommendation boosted by open and prompted LLMs."""

from collections.abc import Callable
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from once.errors import OnceError, RequestError, UnknownItemError, UnknownUserError
from once.serving.requests import Request

if TYPE_CHECKING:
    from once.serving.model import Model

__all__ = [
    "OnceError",
    "Request",
    "RequestError",
    "UnknownItemError",
    "UnknownUserError",
    "fit",
    "load",
    "summarize",
]


def fit(
    items: Any = None,
    interactions: Any = None,
    *,
    callback: Callable[[dict[str, Any]], object] | None = None,
    **params: Any,
) -> "Model":
    """Train a recommender in this process, with the pipeline's own stages.

    `items` and `interactions` are each a DataFrame (pandas, polars or Arrow) or a file's path. `params` are
    the keys of params.yaml, as in `encoder="minilm", train={"epochs": 5}`. No LLM is prompted unless they
    name `augment` or `llm`. In place of the two tables they may name a `dataset`.

    After each epoch `callback` gets a dict of `phase`, `seed`, `epoch` and that epoch's figures.

    The model has the test's figures as `metrics`, and `save` exports it.
    """
    from once.experiments.fitting import fit_model

    return fit_model(items, interactions, params, callback)


def load(folder: str | PathLike[str], *, trusted: bool = False) -> "Model":
    """The model in a folder that `once export` wrote.

    A model with a part from outside once runs that part's code, and so loads only if it is `trusted`.
    """
    # Imported here so that `once --help` and `plan` do not wait for torch.
    from once.serving.export import read_export
    from once.serving.model import Model

    return Model(read_export(Path(folder), trusted=trusted))


def summarize(summarizer: dict[str, Any], items: Any) -> Any:
    """Give this to `Model.update` to let it ask the model's LLM for the summaries of new items.

    The replies go through the journal, and cost at most the usual cap.
    """
    from once.config.llm import Summarizer
    from once.steps.written_fields import write_fields

    return write_fields(Summarizer.model_validate(summarizer), items)
