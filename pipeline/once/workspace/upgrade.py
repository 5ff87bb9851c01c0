"""Bring the files that an earlier `once init` laid out up to the installed version.

dvc.yaml says which layout a workspace has, and `layouts/N` holds the template as it was at layout N.
params.yaml and .dvc/config are the user's alone, and are never touched.
"""

import io
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from yaml import CSafeLoader, YAMLError, load

from once.errors import OnceError
from once.workspace.merging import merge_lines, merge_mappings
from once.workspace.paths import Workspace
from once.workspace.repository import FILES, TEMPLATE

LAYOUTS = Path(__file__).with_name("layouts")
PIPELINE = "stages.yaml"
IGNORE_FILES = ("dvcignore", "dvc-gitignore", "data-gitignore")


def check_layout(workspace: Workspace) -> None:
    """Stop in a workspace of an earlier layout, whose stages could miss a change in what they read."""
    if (workspace.root / FILES[PIPELINE]).exists() and _earlier_template(workspace):
        raise OnceError(
            "This workspace was laid out by an earlier version of once. Run `once upgrade` in it."
        )


def upgraded_files(workspace: Workspace) -> dict[str, str]:
    """The new text, with the user's edits kept, of each laid-out file that must change. Nothing is written.

    dvc.yaml comes last, so that an interrupted upgrade can be run again.
    """
    if not (earlier := _earlier_template(workspace)):
        return {}
    merged = {}
    for source in (*IGNORE_FILES, PIPELINE):
        old, new, own = map(_text, (earlier / source, TEMPLATE / source, workspace.root / FILES[source]))
        if old == new:
            continue
        merge = _merge_pipeline if source == PIPELINE else merge_lines
        text = new if own == old else merge(old, new, own)
        if text != own:
            merged[FILES[source]] = text
    return merged


def _earlier_template(workspace: Workspace) -> Path | None:
    """The template that the workspace was laid out from, unless that is the installed one."""
    found, installed = map(_layout, (workspace.root / FILES[PIPELINE], TEMPLATE / PIPELINE))
    if found > installed:
        raise OnceError(
            f"This workspace was laid out by a newer release of once (layout {found}; this one has "
            f"{installed}). Install that release."
        )
    return LAYOUTS / str(found) if found < installed else None


def _layout(path: Path) -> int:
    try:
        meta = load(_text(path), CSafeLoader)["stages"]["plan"].get("meta")
        return max(1, int(meta.get("layout", 1))) if isinstance(meta, dict) else 1
    except (YAMLError, LookupError, TypeError, ValueError, AttributeError) as error:
        raise OnceError(
            f"{path} is not a once pipeline with a `plan` stage ({error!r}). Restore it."
        ) from error


def _merge_pipeline(old: str, new: str, own: str) -> str:
    yaml = YAML()  # which keeps comments and order
    yaml.preserve_quotes = True
    yaml.width = 4096
    edited: Any = yaml.load(own)
    if conflicts := merge_mappings(yaml.load(old), yaml.load(new), edited):
        raise OnceError(
            "Nothing was changed, since these edits of dvc.yaml conflict with the new version:\n"
            + "".join(f"  {conflict}\n" for conflict in conflicts)
            + "Undo them, or rename a stage of your own, and run `once upgrade` again. Then redo your edits."
        )
    merged = io.StringIO()
    yaml.dump(edited, merged)
    return merged.getvalue()


def _text(path: Path) -> str:
    return path.read_text("utf-8") if path.exists() else ""
