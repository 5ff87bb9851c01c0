"""Add new items and events to an exported model, or erase users from it."""

from argparse import ArgumentParser, BooleanOptionalAction
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING

import once
from once.cli.export import add_writing_arguments
from once.errors import OnceError

if TYPE_CHECKING:
    from once.serving.update import Update


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("model", type=Path, metavar="MODEL", help="an exported model")
    parser.add_argument("new", type=Path, metavar="NEW", help="the folder to write, which may be MODEL")
    parser.add_argument("--interactions", type=Path, metavar="FILE", help="new events, as in training")
    parser.add_argument("--items", type=Path, metavar="FILE", help="new or changed items, as in training")
    parser.add_argument(
        "--erase", action="extend", nargs="+", default=[], metavar="USER", help="ids of users to erase"
    )
    parser.add_argument(
        "--summarize",
        action=BooleanOptionalAction,
        help="for a model that reads summaries: ask its LLM for those of the new items, or do without",
    )
    parser.add_argument("--trust", action="store_true", help="let the model run its own plug-ins")
    add_writing_arguments(parser)


def run(
    *,
    model: Path,
    new: Path,
    interactions: Path | None,
    items: Path | None,
    erase: list[str],
    summarize: bool | None,
    trust: bool,
    users: bool,
    replace: bool,
) -> None:
    if not (interactions or items or erase) and users:
        raise OnceError("There is nothing to do. Give --interactions, --items, --erase or --no-users.")
    in_place = new.resolve() == model.resolve()
    if in_place and not users and not replace:
        raise OnceError(f"That would delete the users of {model}. Name another folder, or pass --replace.")

    from once.serving.anonymous import anonymous
    from once.serving.export import check_destination, read_export, write_export
    from once.serving.staleness import retraining_due
    from once.serving.update import update_bundle
    from once.storage.folders import sole_writer

    occupied = check_destination(new, replace=replace or in_place)
    with sole_writer(new) if occupied else nullcontext():  # or two updates at once would lose one's rows
        update = update_bundle(
            read_export(model, trusted=trust),
            interactions,
            items=items,
            erase=erase,
            summarize=once.summarize if summarize else summarize,
        )
        write_export(update.bundle if users else anonymous(update.bundle), new, replace=occupied)
    print(f"Wrote {new}{'' if users else ', without its users'}. {_describe(update)}")
    if reasons := retraining_due(update.bundle):
        print(f"A full training is due: {reasons}. Run `dvc repro` on the present data, and export again.")


def _describe(update: "Update") -> str:
    counts = {
        "new events": update.new_events,
        "events that it had already": update.known_events,
        "new users": update.new_users,
        "erased users": update.erased_users,
        "new items": update.new_items,
        "changed items": update.changed_items,
    }
    told = ", ".join(f"{name}: {count:,}" for name, count in counts.items() if count)
    return f"{told.capitalize() or 'Nothing was new'}."
