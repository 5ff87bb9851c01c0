"""Rank items for a user, a list of titles or all users."""

from argparse import ArgumentParser
from dataclasses import asdict
from pathlib import Path

from once.cli.ranking import add_ranking_arguments, open_bundle, show
from once.errors import OnceError


def add_arguments(parser: ArgumentParser) -> None:
    who = parser.add_mutually_exclusive_group(required=True)
    who.add_argument("--user", metavar="ID")
    who.add_argument("--history", action="append", metavar="TITLE", help="once for each title, oldest first")
    who.add_argument(
        "--all",
        dest="output",
        type=Path,
        metavar="FILE",
        help="write every user's top k to this .parquet, .csv, .tsv or .jsonl file",
    )
    parser.add_argument(
        "--candidates", dest="candidate_file", type=Path, metavar="FILE", help="rank these, not the catalogue"
    )
    parser.add_argument("--explain", action="store_true", help="name the history item that most led to each")
    add_ranking_arguments(parser)


def run(
    *,
    user: str | None,
    history: list[str] | None,
    output: Path | None,
    candidate_file: Path | None,
    k: int,
    as_json: bool,
    trust: bool,
    exported: Path | None,
    seed: int | None,
    evaluated: bool,
    explain: bool,
) -> None:
    from once.serving.model import Model
    from once.storage.table_files import write_table, writer_for
    from once.workspace.repository import keep_out_of_git

    if output and explain:
        raise OnceError("--explain is for one --user or --history. Leave it out with --all.")
    if output:
        writer_for(output)  # an unknown suffix is refused before the model is loaded
    bundle = open_bundle(exported, seed, trust, evaluated)
    candidates = None
    if candidate_file:
        from once.data.files.candidates import read_candidates  # polars takes a while to load

        candidates = read_candidates(candidate_file, list(bundle.config.text.fields))
    model = Model(bundle)
    if output:
        keep_out_of_git(output)
        write_table(output, model.recommend_all(candidates=candidates, k=k))
        print(f"Wrote the top {k} of {len(model.user_ids):,} users to {output}.")
    else:
        found = model.recommend(user=user, history=history, candidates=candidates, k=k, explain=explain)
        show([asdict(item) for item in found], as_json=as_json)
