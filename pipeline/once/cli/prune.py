"""Delete the hidden states in ONCE_HOME that no workspace's cache uses."""

from argparse import ArgumentParser


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--days", type=float, default=0, help="keep what a run has needed within this many days (default: 0)"
    )
    parser.add_argument("--dry-run", action="store_true", help="say what would go, and delete nothing")


def run(*, days: float, dry_run: bool) -> None:
    from once.steps.kept_states import prune_states

    pruned = prune_states(days, dry_run=dry_run)
    print(f"{'Would delete' if dry_run else 'Deleted'} {pruned.deleted / 1e6:,.1f} MB of hidden states.")
    if pruned.kept:
        print(
            f"{pruned.kept / 1e6:,.1f} MB are recent, or linked from a workspace or from DVC's cache. "
            "`dvc gc --workspace` there releases those of earlier runs."
        )
