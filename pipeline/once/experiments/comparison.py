"""A grid's results as tables."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any

from once.experiments.grids import Grid
from once.experiments.published import published
from once.experiments.runner import Result
from once.experiments.statistics import Difference, Estimate, holm, over_seeds, paired
from once.report.render import BASELINES, METRICS, percent
from once.storage.hashing import digest

GROUPS = {
    "new_users": "New users",
    "warm_users": "Warm users",
    "seen_items": "Seen items",
    "unseen_items": "Unseen items",
}
METHOD = (
    "Test split, in percent: the mean over seeds, ± a 95% interval over them. Δ is the difference from the "
    "baseline, with its own 95% interval, paired over users. p is of that test, corrected by Holm's method "
    "for all in this table. With one seed it compares two trained models, not two settings: a lucky seed "
    "can pass for an effect."
)


@dataclass(frozen=True)
class Table:
    title: str
    header: list[str]
    rows: list[list[str]]
    note: str


@dataclass(frozen=True)
class Line:
    result: Result
    estimates: dict[str, Estimate]
    difference: Difference | None  # in AUC, from its baseline
    remark: str  # why there is none, or what it leaves out
    paper: dict[str, float]

    @property
    def labels(self) -> list[str]:
        return list(self.result.cell.labels.values())


def compare(grid: Grid, results: Sequence[Result]) -> list[Line]:
    first = {grid.group(cell): cell.label for cell in reversed(grid.cells)}
    by_label, lines = {result.cell.label: result for result in results}, []
    for result in results:
        baseline, difference = by_label.get(first[grid.group(result.cell)]), None
        if baseline is None or baseline is result:
            remark = "baseline" if baseline else "its baseline failed"
        elif baseline.summary["test_set"] != result.summary["test_set"]:
            remark = "another test set"
        else:
            difference = paired(result.impressions, baseline.impressions)
            seeds = min(side.impressions["seed"].n_unique() for side in (result, baseline))
            remark = "one seed" * (seeds == 1) if difference else "one user"
        estimates = {metric: over_seeds(result.impressions, metric) for metric in METRICS}
        lines.append(Line(result, estimates, difference, remark, published(grid, result)))
    adjusted = iter(holm([line.difference.p for line in lines if line.difference]))
    return [
        replace(line, difference=replace(line.difference, p=next(adjusted))) if line.difference else line
        for line in lines
    ]


def tables(grid: Grid, lines: Sequence[Line], failed: Sequence[str]) -> list[Table]:
    axes, results = list(lines[0].result.cell.labels), [line.result for line in lines]
    made = [_results("Results", axes, lines, f"{_caption(lines, failed)} {METHOD}")]
    if any({"generate", "chain"} & set(result.summary["audits"]) for result in results):  # as in Table 5
        for title, new in (("New users", True), ("Warm users", False)):
            parts = [replace(result, impressions=result.impressions.filter(new=new)) for result in results]
            some = compare(grid, [part for part in parts if part.impressions.height])
            made.append(_results(title, axes, some, "The same, for these users alone.", baselines=False))
    made += [make(axes, lines) for make in (_groups, _papers, _gains)]
    return [table for table in made if table.rows]


def records(lines: Sequence[Line]) -> list[dict[str, str | float | None]]:
    """The same, and more, as fractions in columns of their own."""
    rows = []
    for line in lines:
        metrics, gap = line.result.summary["metrics"], line.difference
        row: dict[str, str | float | None] = {**line.result.cell.labels, "experiment": line.result.experiment}
        row |= {"seed_count": len(metrics["auc_by_seed"]), "impressions": metrics["test"]["impressions"]}
        for metric, estimate in line.estimates.items():
            row |= {metric: estimate.mean, f"{metric}_margin": estimate.margin}
        row |= {f"difference_{name}": getattr(gap, name, None) for name in ("mean", "margin", "p")}
        row |= {f"{group}_auc": metrics[group]["auc"] for group in GROUPS}
        row |= {f"{name}_auc": figures["auc"] for name, figures in metrics["baselines"].items()}
        rows.append(row | {"usd": _usd(line), "paper_auc": line.paper.get("auc"), "remark": line.remark})
    return rows


def _caption(lines: Sequence[Line], failed: Sequence[str]) -> str:
    def data(summary: dict[str, Any]) -> str:
        reader, size = summary["settings"]["dataset"]["reader"], summary["statistics"]["items"]
        name = "the synthetic sample, whose scores prove nothing" if reader == "sample" else reader
        return f"{name} ({size:,} items, {summary['metrics']['protocol']} protocol)"

    sets = dict.fromkeys(data(line.result.summary) for line in lines)
    return f"Data: {'; '.join(sets)}." + f" Failed, and left out: {'; '.join(failed)}." * bool(failed)


def _results(title: str, axes: list[str], lines: Sequence[Line], note: str, baselines: bool = True) -> Table:
    def row(line: Line) -> list[str]:
        auc, *others = line.estimates.values()
        gap, beats = line.difference, line.result.summary["metrics"]["beats"]
        test = [_with_margin(gap, "+"), "<0.001" if gap.p < 1e-3 else f"{gap.p:.3f}"] if gap else ["", ""]
        unbeaten = ", ".join(BASELINES[name] for name, beaten in beats.items() if baselines and not beaten)
        remark = "; ".join(filter(None, [line.remark, unbeaten and f"does not beat {unbeaten}"]))
        return [*line.labels, _with_margin(auc), *test, *(percent(other.mean) for other in others), remark]

    first, *others = METRICS.values()
    return Table(title, [*axes, first, "Δ AUC", "p", *others, "Remark"], list(map(row, lines)), note)


def _groups(axes: list[str], lines: Sequence[Line]) -> Table:
    def row(line: Line) -> list[str]:
        metrics = line.result.summary["metrics"]
        parts = [*(metrics[group] for group in GROUPS), *(metrics["baselines"][name] for name in BASELINES)]
        return [*line.labels, *(percent(part["auc"]) for part in parts)]

    header = [*axes, *GROUPS.values(), *BASELINES.values()]
    note = "A new user has at most 5 history items, and an unseen item has no reader in training."
    return Table("AUC by user and item, and of the untrained baselines", header, list(map(row, lines)), note)


def _papers(axes: list[str], lines: Sequence[Line]) -> Table:
    names = [name for name in METRICS if any(name in line.paper for line in lines)]
    rows = [
        [
            *line.labels,
            *(
                percent(value)
                for name in names
                for value in (line.estimates[name].mean, line.paper.get(name))
            ),
        ]
        for line in lines
        if line.paper
    ]
    header = [*axes, *(text for name in names for text in (METRICS[name], "Paper"))]
    return Table("Beside the paper", header, rows, "The paper's column headed MRR is very likely LRAP.")


def _gains(axes: list[str], lines: Sequence[Line]) -> Table:
    """The paper's Table 7."""

    def without_genre(line: Line) -> str:
        settings = line.result.summary["settings"]
        rest = {name: part for name, part in settings.items() if name not in ("augment", "llm", "dataset")}
        fields = [name for name in settings["dataset"]["fields"] if name != "description"]
        return digest(rest, settings["dataset"] | {"fields": fields}, line.result.summary["test_set"])

    plain = {without_genre(line): line for line in lines if not line.result.summary["audits"]}
    gains = defaultdict(list)
    for line in lines:
        if line.result.summary["audits"] and (twin := plain.get(without_genre(line))):
            settings = line.result.summary["settings"]
            kind = "matching" if settings["model"]["interaction"] in ("dot", "target_aware") else "ranking"
            tasks = "+".join(settings["augment"]["tasks"])
            name = tasks + f" ({settings['augment']['generated']} items)" * ("cg" in tasks)
            gains[name, kind, _usd(line)].append(
                100 * (line.estimates["auc"].mean - twin.estimates["auc"].mean)
            )
    rows = [
        [
            name,
            kind,
            str(len(each)),
            f"{usd:,.4f}",
            f"{fmean(each):+.2f}",
            f"{fmean(each) / usd:+,.2f}" if usd else "",
        ]
        for (name, kind, usd), each in gains.items()
    ]
    header = ["Augmentation", "Models", "Cells", "Dollars", "Gain", "Gain a dollar"]
    note = (
        "In points of AUC over the same cell with no augmentation. Dollars are what the replies first cost."
    )
    return Table("Gain for each dollar", header, rows, note)


def _usd(line: Line) -> float:
    return sum(audit["usd"] for audit in line.result.summary["audits"].values())


def _with_margin(estimate: Estimate, sign: str = "") -> str:
    mean = f"{100 * estimate.mean:{sign}.2f}"
    return mean if estimate.margin is None else f"{mean} ± {percent(estimate.margin)}"
