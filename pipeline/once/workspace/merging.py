"""Three-way merges, which carry a template's changes into a user's edited copy of it."""

import json
from typing import Any

ABSENT = object()
# The keys of dvc.yaml whose lists hold paths, each alone or as a mapping from the path to its options.
PATH_LISTS = ("deps", "outs", "metrics", "plots", "params")


def merge_lines(old: str, new: str, edited: str) -> str:
    """The new template of an ignore file, followed by the lines that the user added."""
    known = {*old.splitlines(), *new.splitlines()}
    return new + "".join(f"{line}\n" for line in edited.splitlines() if line not in known)


def merge_mappings(old: Any, new: Any, edited: Any, where: tuple[str, ...] = ()) -> list[str]:
    """Apply the changes from `old` to `new` to the mapping `edited`, in place, and return the conflicts.

    A conflict is a value that both sides changed, each in its own way. What the user deleted stays deleted.
    """
    conflicts = []
    for key in dict.fromkeys([*new, *old]):
        before, after, own = (side.get(key, ABSENT) for side in (old, new, edited))
        if after in (before, own) or (own is ABSENT and before is not ABSENT):
            continue
        sides = (before, after, own)
        if all(isinstance(side, dict) for side in sides):
            conflicts += merge_mappings(before, after, own, (*where, key))
        elif key in PATH_LISTS and all(side is ABSENT or isinstance(side, list) for side in sides):
            entries = _by_path(own)
            conflicts += merge_mappings(_by_path(before), _by_path(after), entries, (*where, key))
            edited[key] = [{path: options} if options else path for path, options in entries.items()]
        elif own != before:
            conflicts.append(f"{'.'.join([*where, key])} is {_show(own)}, but must be {_show(after)}.")
        elif after is ABSENT:
            del edited[key]
        else:
            edited[key] = after
    return conflicts


def _by_path(entries: Any) -> dict[str, Any]:
    paths: dict[str, Any] = {}
    for entry in [] if entries is ABSENT else entries:
        paths |= entry if isinstance(entry, dict) else {entry: {}}
    return paths


def _show(value: object) -> str:
    return "absent" if value is ABSENT else json.dumps(value, default=str)
