"""The users of the authors' release, and the histories from which their replies were written."""

import pickle
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from once.errors import OnceError

ALLOWED = (
    "numpy.ndarray",
    "numpy.dtype",
    "numpy._core.multiarray._reconstruct",
    "numpy._core.multiarray.scalar",
)


class _ArraysOnly(pickle.Unpickler):
    """`user/data.npy` is a pickle. Nothing but NumPy's array classes may come out of it."""

    def find_class(self, module: str, name: str) -> Any:
        module = module.replace("numpy.core", "numpy._core")  # as NumPy 1 spelled it
        if f"{module}.{name}" in ALLOWED:
            return super().find_class(module, name)
        raise pickle.UnpicklingError(f"it names {module}.{name}, which is not a NumPy array class")


def read_ids(path: Path) -> list[str]:
    """The ids in one of the release's token files, where an id's number is its line."""
    return [line.strip() for line in path.read_text("utf-8-sig", "replace").splitlines()]


def read_histories(files: Mapping[str, Path]) -> dict[str, list[str]]:
    """Each user's history in the release, by id."""
    users = read_ids(files["users"])
    items = read_ids(files["items"])
    try:
        with files["histories"].open("rb") as file:
            np.lib.format.read_magic(file)
            np.lib.format.read_array_header_1_0(file)
            data = _ArraysOnly(file).load().item()
        pairs = zip(data["uid"], data["history"], strict=True)
        return {users[user]: [items[item] for item in history] for user, history in pairs}
    except (pickle.UnpicklingError, EOFError, ValueError, LookupError, TypeError, AttributeError) as error:
        raise OnceError(f"{files['histories']} is not the release's table of histories: {error}.") from error
