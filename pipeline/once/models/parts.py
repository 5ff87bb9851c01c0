"""Parts by import path: a mapping names a class under `_target_`, beside that class's own settings."""

import inspect
from collections.abc import Mapping
from importlib import import_module
from typing import Any, TypeVar

from once.errors import OnceError

Part = TypeVar("Part")


def part_class(settings: Mapping[str, Any], kind: type[Part]) -> type[Part]:
    """The class that `settings` names. It must be of this `kind`, and take those settings."""
    target = settings["_target_"]
    module, _, name = target.rpartition(".")
    try:
        found = getattr(import_module(module), name)
    except (ImportError, AttributeError, ValueError, SyntaxError) as error:
        raise OnceError(
            f"_target_: {target} cannot be imported ({error}). Name it as module.Class."
        ) from error
    if not (inspect.isclass(found) and issubclass(found, kind)):
        raise OnceError(f"_target_: {target} is not a subclass of {kind.__module__}.{kind.__name__}.")
    keywords = inspect.signature(found).parameters
    if unknown := [key for key in settings if key != "_target_" and key not in keywords]:
        raise OnceError(f"{target} has no setting {unknown[0]}. It takes: {', '.join(keywords) or 'none'}.")
    return found


def build_part(settings: Mapping[str, Any], kind: type[Part], **context: Any) -> Part:
    """Call that class with its own settings, and with whichever of `context` its constructor names."""
    found = part_class(settings, kind)
    signature = inspect.signature(found)
    keywords = {key: value for key, value in {**context, **settings}.items() if key in signature.parameters}
    try:
        signature.bind(**keywords)
    except TypeError as error:
        raise OnceError(
            f"{settings['_target_']} cannot be built: {error}. Give it beside _target_."
        ) from error
    return found(**keywords)
