"""`once.fit`: from two tables and params to a trained model."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from datetime import date
from os import PathLike, fspath
from pathlib import Path
from typing import Any

from once.config.composition import nested
from once.data.files.frames import write_frame
from once.errors import OnceError
from once.experiments.scratch import scratch_workspace
from once.runtime.environment import BUDGET_USD
from once.serving.bundle import Bundle
from once.serving.model import Model
from once.steps.trained import read_bundle
from once.training.listeners import Listener, listening


def fit_model(items: Any, interactions: Any, given: Mapping[str, Any], callback: Listener | None) -> Model:
    params = json.loads(json.dumps(given, default=_plain))
    if "llm" not in params:
        params.setdefault("augment", "none")
    with scratch_workspace() as scratch, _in_the_callers_terms(scratch.workspace.root):
        if items is not None or interactions is not None or "dataset" not in params:
            params = _with_tables(params, scratch.workspace.root, items=items, interactions=interactions)
        with listening(callback) if callback else nullcontext():
            scratch.make("evaluate", params)
        return Model(_detached(read_bundle(scratch.workspace)))


def _plain(value: Any) -> Any:
    """A value of Python's that params.yaml could not hold, as one that it could."""
    if isinstance(value, PathLike):
        return fspath(value)
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, Mapping):
        return dict(value)
    if hasattr(value, "tolist"):  # NumPy's numbers and arrays
        return value.tolist()
    if hasattr(value, "__iter__") and not isinstance(value, type | set):
        return list(value)
    raise OnceError(
        f"A param cannot be {value!r}. Give text, numbers, lists and dicts, and a class as "
        '{"_target_": "my_module.MyClass"}.'
    )


def _with_tables(params: Mapping[str, Any], folder: Path, **tables: Any) -> dict[str, Any]:
    """Params that read these tables. A frame is written to `folder`, and then read as any Parquet file is."""
    paths = {}
    for name, table in tables.items():
        if table is None:
            raise OnceError(f"once.fit needs the {name}, as a DataFrame or a file's path.")
        if isinstance(table, str | PathLike):
            path = Path(table).expanduser()
            if not path.exists():
                raise OnceError(f"The {name} are not at {path}: there is no such file.")
        else:
            path = folder / f"{name}.parquet"
            write_frame(table, path)
        paths[name] = str(path.absolute())
    overrides = params.get("overrides") or {}
    if isinstance(overrides, dict):  # anything else is refused with the other params
        overrides = nested(nested(overrides) | {f"dataset.{name}": path for name, path in paths.items()})
    return {"dataset": "tables", **params, "source": str(folder), "overrides": overrides}


def _detached(bundle: Bundle) -> Bundle:
    """The same model, with nothing left in the temporary workspace."""
    base = bundle.base().resolve() if bundle.config.cache.revision else Path()
    return replace(bundle, base=lambda: base, plugins={name: Path(name).resolve() for name in bundle.plugins})


@contextmanager
def _in_the_callers_terms(folder: Path) -> Iterator[None]:
    """The stages' errors speak of files and commands that the caller of `once.fit` never sees."""
    try:
        yield
    except OnceError as error:
        message = re.sub(rf"{re.escape(str(folder))}.(\w+)\.parquet", r"the \1 table", str(error))
        message = re.sub(rf"({BUDGET_USD.name})=(\S+) dvc repro", r'os.environ["\1"] = "\2"', message)
        error.args = (message.replace("params.yaml: ", "").replace("params.yaml", "the params"),)
        raise
