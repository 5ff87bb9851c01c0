"""A grid's comparisons as tables."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any

from once.experiments.comparison import Comparison, compare
from once.experiments.grids import Grid
from once.experiments.published import published
from once.evaluation.intervals import Difference, Estimate
from once.experiments.statistics import over_seeds
from once.report.evaluations import (
    BASELINES,
    GROUPS,
    IMPRESSION_METRICS,
    is_log,
    is_sampled,
    percent,
    short_list_evaluation,
)
from once.storage.hashing import digest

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

Rows = Sequence[Comparison]
Record = dict[str, str | float | None]


@dataclass(frozen=True)
class Table:
    """A titled table of text, with a note that explains it."""

    title: str
    header: list[str]
    rows: list[list[str]]
    note: str


def make_tables(grid: Grid, rows: Rows, failed: Sequence[str]) -> list[Table]:
    """Every table that has something to show. Logs and impressions never share one."""
    by_scope = defaultdict(list)
    for row in rows:
        by_scope[row.evaluation.scope].append(row)
    tables = []
    for alike in by_scope.values():
        tables.append(_results(grid, alike, failed))
        tables += _new_and_warm_users(grid, alike)
        tables += [_groups(grid, alike), _beside_the_paper(grid, alike), _gains(alike)]
    tables.append(_among_drawn_negatives(grid, [row for row in rows if is_log(row.result.summary)]))
    return [table for table in tables if table.rows]


def best_cells(rows: Rows) -> list[str]:
    """A sentence for each cell that is the best of its group on validation data."""
    return [
        f"Best on validation: {row.result.cell.label} ({row.evaluation.label} {percent(row.validation)}; "
        f"on test {percent(row.test.mean)})."
        for row in rows
        if row.best
    ]


def records(grid: Grid, rows: Rows) -> list[Record]:
    """A record of fractions for each cell. As in metrics.json, a log's top-k figures are under `top_k.`."""
    return [_record(grid, row) for row in rows]


def _record(grid: Grid, row: Comparison) -> Record:
    result = row.result
    short_list = short_list_evaluation(result.summary)
    record: Record = {**result.cell.labels, "experiment": result.experiment}
    record["seed_count"] = len(short_list.by_seed)
    parts = [("", short_list, result.impressions)]
    if is_log(result.summary):
        parts.insert(0, ("top_k.", row.evaluation, result.cases))
        record["drawn_negatives"] = result.summary["settings"]["dataset"]["negatives"]
    for prefix, evaluation, cases in parts:
        key = evaluation.key
        figures = {
            evaluation.unit: evaluation.test[evaluation.unit],
            f"validation_{key}": evaluation.validation[key],
        }
        for metric in evaluation.metrics:
            estimate = over_seeds(cases, metric)
            figures |= {metric: estimate.mean, f"{metric}_margin": estimate.margin}
        figures |= {
            f"{name}_{key}": part[key] for name, part in (evaluation.groups | evaluation.baselines).items()
        }
        record |= {prefix + name: value for name, value in figures.items()}
    record["compared_by"] = parts[0][0] + row.evaluation.key
    record |= {f"difference_{name}": getattr(row.difference, name, None) for name in ("mean", "margin", "p")}
    paper = published(grid, result).get("all", {})
    return record | {
        "best": int(row.best),
        "usd": _usd(row),
        "paper_auc": paper.get("auc"),
        "remark": row.remark,
    }


def _results(grid: Grid, rows: Rows, failed: Sequence[str]) -> Table:
    sets = dict.fromkeys(_describe_data(row.result.summary) for row in rows)
    notes = [f"Data: {'; '.join(sets)}.", grid.note]
    if failed:
        notes.append(f"Failed, and left out: {'; '.join(failed)}.")
    notes.append(METHOD)
    if _has_p_values(rows):
        notes.append(TESTED)
    if any(row.difference and row.difference.p is None for row in rows):
        notes.append(UNTESTED)
    if any(is_sampled(row.result.summary) for row in rows):
        notes.append(SAMPLED)

    header, cells = _test_columns(rows)
    body = [
        [*row.labels, percent(row.validation), *test, "; ".join(_remarks(row))]
        for row, test in zip(rows, cells, strict=True)
    ]
    evaluation = rows[0].evaluation
    header = [*grid.axes, f"Validation {evaluation.label}", *header, "Remark"]
    return Table(f"Results {evaluation.scope}".strip(), header, body, " ".join(filter(None, notes)))


def _describe_data(summary: dict[str, Any]) -> str:
    reader = summary["settings"]["dataset"]["reader"]
    name = "the synthetic sample, whose scores prove nothing" if reader == "sample" else reader
    return f"{name} ({summary['statistics']['items']:,} items, {summary['metrics']['protocol']} protocol)"


def _remarks(row: Comparison) -> Iterator[str]:
    if row.best:
        yield "best on validation"
    if row.remark:
        yield row.remark
    if is_sampled(row.result.summary):
        yield f"a sample of {row.evaluation.test['cases']:,} cases"
    if unbeaten := row.evaluation.unbeaten:
        yield f"does not beat {', '.join(BASELINES[key] for key in unbeaten)}"


def _test_columns(rows: Rows) -> tuple[list[str], list[list[str]]]:
    """The header and the rows of the test figures. There is a column for p only if some row has one."""
    evaluation = rows[0].evaluation
    _, *others = evaluation.metrics
    columns = {
        f"Test {evaluation.label}": [_with_margin(row.test) for row in rows],
        f"Δ {evaluation.label}": [
            _with_margin(row.difference, "+") if row.difference else "" for row in rows
        ],
    }
    if _has_p_values(rows):
        columns["p"] = [_p_value(row.difference) for row in rows]
    for metric in others:
        columns[evaluation.metrics[metric]] = [percent(row.estimates[metric].mean) for row in rows]
    return list(columns), [list(cells) for cells in zip(*columns.values(), strict=True)]


def _new_and_warm_users(grid: Grid, rows: Rows) -> Iterator[Table]:
    """As in the paper's Table 5, if some cell generates items for new users."""
    if not any({"generate", "chain"} & set(row.result.summary["audits"]) for row in rows):
        return
    for title, new in (("New users", True), ("Warm users", False)):
        results = [replace(row.result, cases=row.result.cases.filter(new=new)) for row in rows]
        if some := compare(grid, [result for result in results if result.cases.height]):
            header, cells = _test_columns(some)
            body = [[*row.labels, *test, row.remark] for row, test in zip(some, cells, strict=True)]
            yield Table(
                title, [*grid.axes, *header, "Remark"], body, "The test figures for these users alone."
            )


def _groups(grid: Grid, rows: Rows) -> Table:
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


def _among_drawn_negatives(grid: Grid, rows: Rows) -> Table:
    evaluations = [short_list_evaluation(row.result.summary) for row in rows]
    body = [
        [*row.labels, evaluation.scope, *(percent(evaluation.test[metric]) for metric in IMPRESSION_METRICS)]
        for row, evaluation in zip(rows, evaluations, strict=True)
    ]
    note = "On the test split. This is far easier than top-k ranking: do not compare the two."
    return Table("Among drawn negatives", [*grid.axes, "Ranked", *IMPRESSION_METRICS.values()], body, note)


def _beside_the_paper(grid: Grid, rows: Rows) -> Table:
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


def _gains(rows: Rows) -> Table:
    """As in the paper's Table 7: what each augmentation adds to the same cell without it."""
    plain = {_key_without_genre(row): row for row in rows if not row.result.summary["audits"]}
    gains = defaultdict(list)
    for row in rows:
        summary = row.result.summary
        if summary["audits"] and (twin := plain.get(_key_without_genre(row))):
            augment = summary["settings"]["augment"]
            name = "+".join(augment["tasks"])
            if {"cg", "up_cg"} & set(augment["tasks"]):
                name += f" ({augment['generated']} items)"
            kind = "ranking" if summary["pointwise"] else "matching"
            gains[name, kind, _usd(row)].append(100 * (row.test.mean - twin.test.mean))
    body = []
    for (name, kind, usd), each in gains.items():
        gain = fmean(each)
        body.append(
            [name, kind, str(len(each)), f"{usd:,.4f}", f"{gain:+.2f}", f"{gain / usd:+,.2f}" if usd else ""]
        )
    header = ["Augmentation", "Models", "Cells", "Dollars", "Gain", "Gain a dollar"]
    note = (
        f"In points of test {rows[0].evaluation.name}, against the same cell with no augmentation. "
        "Dollars are what the replies first cost."
    )
    return Table("Gain for each dollar", header, body, note)


def _key_without_genre(row: Comparison) -> str:
    """Equal for cells that differ only in their augmentation."""
    settings = row.result.summary["settings"]
    rest = {name: part for name, part in settings.items() if name not in ("augment", "llm", "dataset")}
    fields = [name for name in settings["dataset"]["fields"] if name != "description"]
    return digest(rest, settings["dataset"] | {"fields": fields}, row.result.summary["test_set"])


def _usd(row: Comparison) -> float:
    return sum(audit["usd"] for audit in row.result.summary["audits"].values())


def _has_p_values(rows: Rows) -> bool:
    return any(_p_value(row.difference) for row in rows)


def _p_value(difference: Difference | None) -> str:
    if difference is None or difference.p is None:
        return ""
    return "<0.001" if difference.p < 1e-3 else f"{difference.p:.3f}"


def _with_margin(estimate: Estimate, sign: str = "") -> str:
    mean = f"{100 * estimate.mean:{sign}.2f}"
    return mean if estimate.margin is None else f"{mean} ± {percent(estimate.margin)}"
