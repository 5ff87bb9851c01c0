"""A hash of the code that a stage runs, found by following its imports without running them."""

import re
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from once.storage.hashing import digest

IMPORT = re.compile(r"^\s*from (once(?:_stages)?[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)
# These shape no output, except through the settings that a plan holds anyway.
IGNORED = (
    "once.config",
    "once.errors",
    "once.workspace",
    "once.storage.disk",
    "once.storage.home",
    "once.storage.hub",
    "once.storage.locations",
    "once.runtime.environment",
    "once.runtime.progress",
    "once.steps.preflight",
    "once.steps.run",
    "once.steps.together",
    "once.data.files.download",
)


def fingerprint(module: str) -> str:
    return digest({name: _source(name) for name in sorted(modules_used(module))})


def modules_used(module: str) -> set[str]:
    seen, waiting = set(), [module]
    while waiting:
        name = waiting.pop()
        if name in seen or name.startswith(IGNORED) or (source := _source(name)) is None:
            continue
        seen.add(name)
        for parent, names in IMPORT.findall(source):
            waiting += [parent, *(f"{parent}.{child}" for child in re.findall(r"\w+", names))]
    return seen


@cache
def _source(module: str) -> str | None:
    package, *parts = module.split(".")
    spec = find_spec(package)
    assert spec and spec.origin
    path = Path(spec.origin).parent.joinpath(*parts).with_suffix(".py")
    return path.read_text("utf-8") if path.is_file() else None
