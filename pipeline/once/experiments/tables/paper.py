"""The table to put in a paper, and ours beside the ONCE paper's."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import accumulate

from once.experiments.benchmarks import Benchmark, recognise
from once.experiments.comparison import Comparison, OwnComparison, Standing
from once.experiments.grids import Grid
from once.experiments.metrics import with_top_k
from once.experiments.published import published
from once.experiments.tables.base import Rows, Table, describe_data
from once.report.evaluations import BASELINES, IMPRESSION_METRICS, is_sampled, model_name, percent
from once.runtime.text_tables import Bold

SIGNIFICANCE = 0.05
TESTED = f"(p < {SIGNIFICANCE}, paired over users, counting the variance over seeds, with Holm's correction)"


@dataclass(frozen=True)
class Line:
    """One model's row of a paper's table."""

    labels: list[str]
    figures: Mapping[str, float]  # by metric
    marks: Mapping[str, str] = field(default_factory=dict)
    competes: bool = True  # for the bold, which a figure of only a sample of the cases does not


def for_a_paper(grid: Grid, rows: Rows, own: Sequence[OwnComparison]) -> Iterator[Table]:
    """For each test set: simple baselines, published figures, the cells and the user's own models."""
    by_test_set = defaultdict(list)
    for row in rows:
        by_test_set[row.result.summary["test_set"]].append(row)
    for test_set, alike in by_test_set.items():
        theirs = [model for model in own if model.against.result.summary["test_set"] == test_set]
        yield _for_a_paper(grid, alike, theirs)


def beside_the_paper(grid: Grid, rows: Rows) -> Table:
    found = [(row, users, figures) for row in rows for users, figures in published(grid, row.result).items()]
    metrics = [metric for metric in IMPRESSION_METRICS if any(metric in figures for _, _, figures in found)]
    body = []
    for row, users, figures in found:
        settings = row.result.summary["settings"]
        layers = str(settings["tune"]["layers"]) if settings["encoder"]["model"] else ""
        ours = row.evaluation.test if users == "all" else row.evaluation.groups[f"{users}_users"]
        pairs = [percent(side.get(metric)) for metric in metrics for side in (ours, figures)]
        body.append([*row.labels, layers, users, *pairs])
    header = [text for metric in metrics for text in (IMPRESSION_METRICS[metric], "Paper")]
    note = "The paper's column headed MRR is very likely LRAP."
    return Table("Beside the paper", [*grid.axes, "Tuned layers", "Users", *header], body, note)


def _for_a_paper(grid: Grid, rows: Rows, own: Sequence[OwnComparison]) -> Table:
    metrics = rows[0].metrics
    benchmark = recognise(rows[0].result.summary)
    cited = benchmark.figures(list(metrics)) if benchmark else {}
    groups = defaultdict(list)
    for row in rows:
        groups[grid.group(row.result.cell)].append(_cell_line(grid, row))
    before = [_baselines(rows), [Line([name], figures) for name, figures in cited.items()]]
    after = [[_line([model.name], model, "‡") for model in own]]
    others = [line for block in before + after for line in block]
    cells = [line for block in groups.values() for line in block]
    # A cell competes within its group, and any other row with all of them.
    blocks = [
        *((block, others + cells) for block in before),
        *((block, others + block) for block in groups.values()),
        *((block, others + cells) for block in after),
    ]
    axes = grid.axes if len(grid.cells) > 1 else ["Model"]
    body = [_row(line, rivals, len(axes), list(metrics)) for block, rivals in blocks for line in block]
    rules = list(accumulate(len(block) for block, _ in blocks if block))[:-1]
    title = f"Test results on {benchmark.name}" if benchmark else "Test results"
    note = " ".join(_notes(grid, rows, own, benchmark if cited else None))
    return Table(title, [*axes, *metrics.values()], body, note, rules)


def _baselines(rows: Rows) -> list[Line]:
    """The weakest first. Text similarity differs by encoder, so each is taken where it is strongest."""
    key = rows[0].key
    found = [(name, figures) for row in rows for name, figures in _baseline_figures(row).items()]
    strongest = dict(sorted(found, key=lambda pair: pair[1][key]))
    lines = [Line([BASELINES[name]], figures) for name, figures in strongest.items()]
    return sorted(lines, key=lambda line: line.figures[key])


def _baseline_figures(row: Comparison) -> Mapping[str, Mapping[str, float]]:
    ranks = row.result.baseline_ranks
    if ranks is None:
        return row.evaluation.baselines
    return {
        column.name: with_top_k(column.struct.unnest(), list(row.metrics)).mean().row(0, named=True)
        for column in ranks
    }


def _cell_line(grid: Grid, row: Comparison) -> Line:
    summary = row.result.summary
    labels = row.labels if len(grid.cells) > 1 else [f"once ({model_name(summary)})"]
    if sampled := is_sampled(summary):
        labels[-1] += f" (on {row.evaluation.test['cases']:,} cases)"
    return _line(labels, row, "†", competes=not sampled)


def _line(labels: list[str], row: Standing, mark: str, *, competes: bool = True) -> Line:
    figures = {metric: estimate.mean for metric, estimate in row.estimates.items()}
    marks = {
        metric: mark for metric, gap in row.differences.items() if gap.p is not None and gap.p < SIGNIFICANCE
    }
    return Line(labels, figures, marks, competes)


def _row(line: Line, rivals: Sequence[Line], width: int, metrics: Sequence[str]) -> list[str]:
    """Figures that are equal as printed share the bold."""
    row = [*line.labels, *[""] * (width - len(line.labels))]
    for metric in metrics:
        best = max((rival.figures.get(metric, 0) for rival in rivals if rival.competes), default=None)
        figure = percent(line.figures.get(metric))
        text = figure + line.marks.get(metric, "")
        row.append(Bold(text) if line.competes and figure == percent(best) else text)
    return row


def _notes(
    grid: Grid, rows: Rows, own: Sequence[OwnComparison], benchmark: Benchmark | None
) -> Iterator[str]:
    summary = rows[0].result.summary
    seeds = " or ".join(map(str, sorted({len(row.evaluation.by_seed) for row in rows})))
    yield f"Data: {benchmark.name if benchmark else describe_data(summary)}."
    yield f"In percent, {rows[0].evaluation.scope or 'among the items shown'}."
    yield f"The figures of once are {'of one seed' if seeds == '1' else f'means over {seeds} seeds'}."
    yield f"The best{' of each block of cells' if grid.within else ''} is in bold."
    if any(row.difference and row.difference.p is not None for row in rows):
        baseline = "the first row of its block" if grid.within else grid.cells[0].label
        yield f"† differs from {baseline} {TESTED}."
    if tested := [model for model in own if model.difference and model.difference.p is not None]:
        yield f"‡ differs from {', '.join(_cell_line(grid, tested[0].against).labels)} {TESTED}."
    if benchmark:
        yield benchmark.citations(list(rows[0].metrics))
        recipes = [row.result.summary["settings"]["recipe"] for row in rows]
        if any(recipe["evidence"] and recipe["count_validation"] for recipe in recipes):
            yield "The second stage of once counts the validation items too, as PCTM does."
