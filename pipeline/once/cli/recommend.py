"""Rank items for a user, a list of items, both, or all users."""

from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from once.cli.ranking import add_filter_arguments, add_ranking_arguments, open_model, show_items
from once.errors import OnceError


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--user", metavar="ID")
    parser.add_argument(
        "--history",
        action="append",
        metavar="ITEM",
        help="an id or a title, once for each, oldest first; with --user, they follow that user's",
    )
    parser.add_argument(
        "--all",
        dest="output",
        type=Path,
        metavar="FILE",
        help="write every user's top k to this .parquet, .csv, .tsv or .jsonl file",
    )
    parser.add_argument(
        "--candidates", dest="candidate_file", type=Path, metavar="FILE", help="rank these, not the catalogue"
    )
    add_filter_arguments(parser)
    parser.add_argument("--variety", type=float, default=0.0, metavar="0..1", help="favour a varied list (0)")
    parser.add_argument(
        "--fallback", action="store_true", help="serve an unknown user as a new one, and skip unknown ids"
    )
    parser.add_argument("--explain", action="store_true", help="name the history item that most led to each")
    add_ranking_arguments(parser)


def run(
    *,
    user: str | None,
    history: list[str] | None,
    output: Path | None,
    candidate_file: Path | None,
    exclude: list[str] | None,
    categories: list[str] | None,
    variety: float,
    fallback: bool,
    k: int,
    as_json: bool,
    explain: bool,
    **which: Any,
) -> None:
    if (user is None and history is None) == (output is None):
        raise OnceError("Give --user, --history or both; or else --all.")
    if output and (explain or fallback):
        raise OnceError("--explain and --fallback are for a --user or --history. Leave them out with --all.")

    if output:
        from once.storage.table_files import write_table, writer_for

        writer_for(output)  # an unknown suffix is refused before the model is loaded
    model = open_model(**which)
    if output and not model.user_ids:
        raise OnceError("This model was exported without its users, so --all has none to rank for.")
    candidates = None
    if candidate_file:
        from once.data.files.candidates import read_candidates  # polars takes a while to load

        candidates = read_candidates(candidate_file, list(model.bundle.config.text.fields))
    request: dict[str, Any] = {
        "candidates": candidates,
        "exclude": exclude,
        "categories": categories,
        "k": k,
        "variety": variety,
    }
    if output:
        from once.workspace.repository import keep_out_of_git

        keep_out_of_git(output)
        write_table(output, model.recommend_all(**request))
        print(f"Wrote the top {k} of {len(model.user_ids):,} users to {output}.")
    else:
        found = model.recommend(user=user, history=history, fallback=fallback, explain=explain, **request)
        show_items(found, as_json=as_json)
