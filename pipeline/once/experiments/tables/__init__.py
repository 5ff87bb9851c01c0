"""A grid's comparisons as tables."""

from collections import defaultdict
from collections.abc import Sequence

from once.experiments.comparison import Comparison, OwnComparison
from once.experiments.grids import Grid
from once.experiments.tables.augmentation import gains, new_and_warm_users
from once.experiments.tables.base import Table
from once.experiments.tables.paper import beside_the_paper, for_a_paper
from once.experiments.tables.results import among_drawn_negatives, groups, own_results, results
from once.report.evaluations import is_log


def make_tables(
    grid: Grid, rows: Sequence[Comparison], failed: Sequence[str], own: Sequence[OwnComparison] = ()
) -> list[Table]:
    """Every table that has something to show. Logs and impressions never share one."""
    by_scope = defaultdict(list)
    for row in rows:
        by_scope[row.evaluation.scope].append(row)
    tables = []
    for scope, alike in by_scope.items():
        theirs = [model for model in own if model.against.evaluation.scope == scope]
        tables.append(results(grid, alike, failed))
        if theirs:
            tables.append(own_results(theirs))
        tables += for_a_paper(grid, alike, theirs)
        tables += new_and_warm_users(grid, alike)
        tables += [groups(grid, alike), beside_the_paper(grid, alike), gains(alike)]
    tables.append(among_drawn_negatives(grid, [row for row in rows if is_log(row.result.summary)]))
    return [table for table in tables if table.rows]
