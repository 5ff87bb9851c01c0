"""The tables by which to choose a cell and judge it: validation and test figures, differences and groups."""

from collections.abc import Iterator, Sequence

from once.experiments.comparison import Comparison, OwnComparison
from once.experiments.grids import Grid
from once.experiments.tables.base import Rows, Table, describe_data, figure_columns, has_p_values
from once.report.evaluations import (
    BASELINES,
    GROUPS,
    IMPRESSION_METRICS,
    is_sampled,
    percent,
    short_list_evaluation,
)
from once.runtime.text_tables import Bold

METHOD = (
    "In percent, as the mean over seeds. Choose by the validation column. The others are of the test split, "
    "± a 95% interval over the seeds. Δ is the difference from the baseline."
)
TESTED = (
    "Its 95% interval and p are of a test that is paired over users and counts the variance over seeds. "
    "p is corrected by Holm's method for all the cells together."
)
UNTESTED = "One seed cannot tell an effect from luck, so it gives no p-value: add seeds=0,1,2."
SAMPLED = (
    "A model that scores one pair at a time ranks the catalogue for only a sample of the cases. "
    "Δ and the best cell are then worked out on the cases that the cells share."
)


def best_cells(rows: Rows) -> list[str]:
    """A sentence for each cell that is the best of its group on validation data."""
    return [
        f"Best on validation: {row.result.cell.label} ({row.label} {percent(row.validation)}; "
        f"on test {percent(row.test.mean)})."
        for row in rows
        if row.best
    ]


def results(grid: Grid, rows: Rows, failed: Sequence[str]) -> Table:
    sets = dict.fromkeys(describe_data(row.result.summary) for row in rows)
    notes = [f"Data: {'; '.join(sets)}.", grid.note]
    if failed:
        notes.append(f"Failed, and left out: {'; '.join(failed)}.")
    notes.append(METHOD)
    if has_p_values(rows):
        notes.append(TESTED)
    if any(row.difference and row.difference.p is None for row in rows):
        notes.append(UNTESTED)
    if any(is_sampled(row.result.summary) for row in rows):
        notes.append(SAMPLED)

    header, cells = figure_columns(rows)
    body = [
        [*row.labels, _validation(row), *test, "; ".join(_remarks(row))]
        for row, test in zip(rows, cells, strict=True)
    ]
    header = [*grid.axes, f"Validation {rows[0].label}", *header, "Remark"]
    return Table(f"Results {rows[0].evaluation.scope}".strip(), header, body, " ".join(filter(None, notes)))


def own_results(rows: Sequence[OwnComparison]) -> Table:
    header, cells = figure_columns(rows)
    body = [
        [row.name, row.against.result.cell.label, *test, row.remark]
        for row, test in zip(rows, cells, strict=True)
    ]
    note = (
        "From the scores that were given, on the same test cases. Δ is the difference from the cell that is "
        "best on validation data, tested as above. Scores with no seed column count as fixed, so p leaves "
        "out how that model's runs vary."
    )
    if any(row.difference and row.difference.p is None for row in rows):
        note += f" {UNTESTED}"
    return Table("Your models", ["Model", "Against", *header, "Remark"], body, note)


def groups(grid: Grid, rows: Rows) -> Table:
    evaluation = rows[0].evaluation
    parts = [row.evaluation.groups | row.evaluation.baselines for row in rows]
    columns = {
        key: label for key, label in (GROUPS | BASELINES).items() if any(key in part for part in parts)
    }
    body = [
        [*row.labels, *(percent(part[key][evaluation.key]) if key in part else "" for key in columns)]
        for row, part in zip(rows, parts, strict=True)
    ]
    note = "A new user has at most 5 history items, and an unseen item is one that no user chose in training."
    if "untied" in columns:
        note += " An untied target does not share its time with the event before it."
    title = f"Test {evaluation.label} by user and item, and of the baselines"
    return Table(title, [*grid.axes, *columns.values()], body, note)


def among_drawn_negatives(grid: Grid, rows: Rows) -> Table:
    evaluations = [short_list_evaluation(row.result.summary) for row in rows]
    body = [
        [*row.labels, evaluation.scope, *(percent(evaluation.test[metric]) for metric in IMPRESSION_METRICS)]
        for row, evaluation in zip(rows, evaluations, strict=True)
    ]
    note = "On the test split. This is far easier than top-k ranking: do not compare the two."
    return Table("Among drawn negatives", [*grid.axes, "Ranked", *IMPRESSION_METRICS.values()], body, note)


def _validation(row: Comparison) -> str:
    figure = percent(row.validation)
    return Bold(figure) if row.best else figure


def _remarks(row: Comparison) -> Iterator[str]:
    if row.best:
        yield "best on validation"
    if row.remark:
        yield row.remark
    if is_sampled(row.result.summary):
        yield f"a sample of {row.evaluation.test['cases']:,} cases"
    if unbeaten := row.evaluation.unbeaten:
        yield f"does not beat {', '.join(BASELINES[key] for key in unbeaten)}"
