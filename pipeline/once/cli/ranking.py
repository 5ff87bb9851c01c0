"""What `once recommend` and `once similar` share: choosing a model, and showing ranked rows."""

import json
import sys
from argparse import ArgumentParser
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from once.errors import OnceError

if TYPE_CHECKING:
    from once.serving.bundle import Bundle
    from once.serving.model import Model
    from once.serving.results import Recommendations

MOST_NOTES = 10


def add_ranking_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("-k", type=int, default=10, help="how many items (10)")
    parser.add_argument("--json", dest="as_json", action="store_true", help="print JSON, not a table")
    parser.add_argument(
        "--model",
        dest="exported",
        type=Path,
        metavar="DIR",
        help="use an exported model, not the workspace's",
    )
    parser.add_argument("--trust", action="store_true", help="let an exported model run its own plug-ins")
    add_workspace_arguments(parser)


def add_filter_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--exclude", action="append", metavar="ITEM", help="leave this id or title out")
    parser.add_argument(
        "--category", dest="categories", action="append", metavar="NAME", help="only items in any of these"
    )


def add_workspace_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--seed", type=int, help="which of the workspace's models (the first)")
    parser.add_argument(
        "--evaluated",
        action="store_true",
        help="the model that was evaluated, before its final fit on every row",
    )


def open_model(*, exported: Path | None, seed: int | None, trust: bool, evaluated: bool) -> "Model":
    from once.serving.model import Model

    return Model(_read_bundle(exported, seed, trust, evaluated))


def _read_bundle(exported: Path | None, seed: int | None, trust: bool, evaluated: bool) -> "Bundle":
    if exported and seed is not None:
        raise OnceError("An exported model has one seed. Leave out --seed.")
    if exported and evaluated:
        raise OnceError(
            "An export holds one model. Pass --evaluated to `once export`, and leave it out here."
        )
    if exported:
        from once.serving.export import read_export

        return read_export(exported, trusted=trust)
    from once.steps.trained import read_bundle
    from once.workspace.paths import Workspace

    return read_bundle(Workspace(Path()), seed, evaluated=evaluated)


def show_items(found: "Recommendations", *, as_json: bool) -> None:
    """What was matched goes to stderr, so that the output stays one table or one JSON list."""
    notes = [str(match) for match in found.matches if (match.field, match.how) != ("candidates", "new")]
    if len(notes) > MOST_NOTES:
        notes[MOST_NOTES:] = [f"{len(notes) - MOST_NOTES:,} more items were not found as they were written."]
    if found.unknown_user:
        notes.insert(0, "The user is unknown, and was served as a new one.")
    for note in notes:
        print(note, file=sys.stderr)
    show([asdict(item) for item in found], as_json=as_json)


def show(rows: Sequence[Mapping[str, object]], *, as_json: bool) -> None:
    from once.runtime.text_tables import terminal

    if as_json:
        print(json.dumps(rows, indent=2))
    elif rows:
        cells = [
            [f"{cell:.4f}" if isinstance(cell, float) else str(cell or "") for cell in row.values()]
            for row in rows
        ]
        print(terminal(list(rows[0]), cells))
    else:
        print("No item is left that has not been read or filtered out.")
