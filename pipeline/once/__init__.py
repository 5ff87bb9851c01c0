"""ONCE: content-based recommendation boosted by open and prompted LLMs."""

from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from once.errors import OnceError

if TYPE_CHECKING:
    from once.serving.model import Model

__all__ = ["OnceError", "load"]


def load(folder: str | PathLike[str], *, trusted: bool = False) -> "Model":
    """The model in a folder that `once export` wrote.

    A model with a part from outside once runs that part's code, and so loads only if it is `trusted`.
    """
    # Imported here so that `once --help` and `plan` do not wait for torch.
    from once.serving.export import read_export
    from once.serving.model import Model

    return Model(read_export(Path(folder), trusted=trusted))
