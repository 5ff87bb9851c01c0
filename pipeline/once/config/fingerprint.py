"""A hash of the code that a stage runs, found by following its imports without running them."""

import ast
from collections.abc import Iterable, Iterator
from functools import cache
from hashlib import sha256
from importlib.util import find_spec, resolve_name
from itertools import accumulate
from pathlib import Path

from once.config import syntax
from once.errors import OnceError
from once.storage.disk import read_json, write_json
from once.storage.hashing import digest, file_digest
from once.storage.home import home

OWN_PACKAGES = ("once", "once_stages")
# These modules and packages shape no output, except through the plan, which is in the key anyway.
IGNORED = {
    "once.config.composition",
    "once.config.fingerprint",
    "once.config.params",
    "once.config.parts",
    "once.data.files.download",
    "once.errors",
    "once.runtime.environment",
    "once.runtime.progress",
    "once.steps.planning",
    "once.steps.preflight",
    "once.steps.together",
    "once.storage.disk",
    "once.storage.home",
    "once.storage.hub",
    "once.storage.locations",
    "once.storage.pins",
    "once.workspace",
}


class SourceCode:
    """The Python files of once, of the workspace at `root` and of installed plug-ins. None is imported.

    Its methods take dotted names: modules, or classes as a `_target_` gives them.
    """

    def __init__(self, root: Path) -> None:
        self._root = root
        self._memo = home("digests") / f"syntax-{file_digest(Path(syntax.__file__))[:16]}.json"
        # For the hash of a file's bytes: the hash of its syntax tree, then the names that it imports.
        self._parsed: dict[str, list[str]] = read_json(self._memo) if self._memo.exists() else {}
        self._remembered = len(self._parsed)
        self._parse = cache(self._parse_file)
        self._find = cache(self._find_module)
        self._imports = cache(self._imported_modules)
        self._entries = cache(_entries)

    def fingerprint(self, names: Iterable[str]) -> str:
        """A hash of those modules and of all that they import, which no comment or docstring changes."""
        files = self.files(names)
        return digest({module: self._parse(files[module])[0] for module in sorted(files)})

    def files(self, names: Iterable[str]) -> dict[str, Path]:
        """The file of each module that `names` need. Libraries that they merely import are left out."""
        names = list(names)
        packages = {*OWN_PACKAGES, *(name.partition(".")[0] for name in names)}
        folders = {package: self._folder_of(package) for package in packages}
        waiting = _modules_along(names)
        seen = set(waiting)
        found: dict[str, Path] = {}
        while waiting:
            module = waiting.pop()
            if path := self._find(folders.get(module.partition(".")[0], self._root), module):
                found[module] = path
                waiting |= self._imports(module, path) - seen
                seen |= waiting
        if len(self._parsed) > self._remembered:
            write_json(self._memo, self._parsed)
            self._remembered = len(self._parsed)
        return found

    def own_files(self, names: Iterable[str]) -> list[Path]:
        """The workspace's files among those, relative to its root."""
        modules = [name for name in self.files(names) if name.partition(".")[0] not in OWN_PACKAGES]
        return sorted(
            path.relative_to(self._root) for name in modules if (path := self._find(self._root, name))
        )

    def _find_module(self, folder: Path, module: str) -> Path | None:
        # By listing, since where the file system ignores case, the class `Model` would find model.py.
        package, _, name = module.rpartition(".")
        for entry, suffix in ((name, "/__init__.py"), (f"{name}.py", ".py")):
            if entry in self._entries(folder, package):
                path = folder / (module.replace(".", "/") + suffix)
                if path.is_file():
                    return path
        return None

    def _folder_of(self, package: str) -> Path:
        """The folder from which a top-level package or module is imported."""
        if package not in OWN_PACKAGES and self._find(self._root, package):
            return self._root
        spec = find_spec(package)
        if spec and spec.submodule_search_locations:
            return Path(next(iter(spec.submodule_search_locations))).parent
        return Path(spec.origin).parent if spec and spec.origin else self._root

    def _imported_modules(self, module: str, path: Path) -> set[str]:
        package = module if path.stem == "__init__" else module.rpartition(".")[0]
        try:
            return _modules_along(resolve_name(name, package) for name in self._parse(path)[1:])
        except ImportError as error:
            raise OnceError(f"{path} cannot be imported: {error}.") from error

    def _parse_file(self, path: Path) -> list[str]:
        source = path.read_bytes()
        key = sha256(source).hexdigest()
        if key not in self._parsed:
            self._parsed[key] = parse_source(source, path)
        return self._parsed[key]


def targets_in(settings: object) -> Iterator[str]:
    """Every `_target_` in some settings, which are given as JSON values."""
    if isinstance(settings, dict):
        if isinstance(target := settings.get("_target_"), str):
            yield target
        settings = list(settings.values())
    if isinstance(settings, list):
        for value in settings:
            yield from targets_in(value)


def _modules_along(names: Iterable[str]) -> set[str]:
    """`a`, `a.b` and `a.b.c` for `a.b.c`. The package `once` itself only gathers the public names."""
    chains = (list(accumulate(name.split("."), "{}.{}".format)) for name in names)
    return {module for chain in chains if IGNORED.isdisjoint(chain) for module in chain} - {"once"}


def _entries(folder: Path, package: str) -> set[str]:
    path = folder.joinpath(*package.split("."))
    return {each.name for each in path.iterdir()} if path.is_dir() else set()


@cache
def parse_source(source: bytes, path: Path) -> list[str]:
    """The hash of a file's syntax tree, and then the names that it imports."""
    try:
        tree = ast.parse(source)
    except SyntaxError as error:
        raise OnceError(f"{path}, line {error.lineno}, is not valid Python: {error.msg}.") from error
    return [syntax.tree_digest(tree), *syntax.imported_names(tree)]
