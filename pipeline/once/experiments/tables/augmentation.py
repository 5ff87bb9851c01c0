"""The tables of what augmentation adds: for new and warm users, and for each dollar."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from statistics import fmean

from once.experiments.comparison import Comparison, compare
from once.experiments.grids import Grid
from once.experiments.tables.base import Rows, Table, figure_columns
from once.storage.hashing import digest


def new_and_warm_users(grid: Grid, rows: Rows) -> Iterator[Table]:
    """As in the paper's Table 5, if some cell generates items for new users."""
    if not any({"generate", "chain"} & set(row.result.summary["audits"]) for row in rows):
        return
    for title, new in (("New users", True), ("Warm users", False)):
        results = [replace(row.result, cases=row.result.cases.filter(new=new)) for row in rows]
        if some := compare(
            grid, [result for result in results if result.cases.height], list(rows[0].metrics)
        ):
            header, cells = figure_columns(some)
            body = [[*row.labels, *test, row.remark] for row, test in zip(some, cells, strict=True)]
            yield Table(
                title, [*grid.axes, *header, "Remark"], body, "The test figures for these users alone."
            )


def gains(rows: Rows) -> Table:
    """As in the paper's Table 7: what each augmentation adds to the same cell without it."""
    plain = defaultdict(list)
    for row in rows:
        if not row.result.summary["audits"]:
            plain[_key_without_genre(row)].append(row)
    by_kind = defaultdict(list)
    for row in rows:
        summary = row.result.summary
        twins = [other for other in plain[_key_without_genre(row)] if _fields(other) <= _fields(row)]
        if summary["audits"] and twins:
            twin = max(twins, key=lambda other: len(_fields(other)))
            augment = summary["settings"]["augment"]
            name = "+".join(augment["tasks"])
            if {"cg", "up_cg"} & set(augment["tasks"]):
                name += f" ({augment['generated']} items)"
            kind = "ranking" if summary["pointwise"] else "matching"
            by_kind[name, kind, row.result.usd].append(100 * (row.test.mean - twin.test.mean))
    body = []
    for (name, kind, usd), each in by_kind.items():
        gain = fmean(each)
        body.append(
            [name, kind, str(len(each)), f"{usd:,.4f}", f"{gain:+.2f}", f"{gain / usd:+,.2f}" if usd else ""]
        )
    header = ["Augmentation", "Models", "Cells", "Dollars", "Gain", "Gain a dollar"]
    metric = f"{rows[0].label} {rows[0].evaluation.scope}".strip()
    note = (
        f"In points of test {metric}, against the same cell with no augmentation. "
        "Dollars are what the replies first cost."
    )
    return Table("Gain for each dollar", header, body, note)


def _key_without_genre(row: Comparison) -> str:
    """Equal for cells that differ only in their augmentation and their fields, to which a task may add."""
    settings = row.result.summary["settings"]
    rest = {name: part for name, part in settings.items() if name not in ("augment", "llm", "dataset")}
    return digest(rest, settings["dataset"] | {"fields": None}, row.result.summary["test_set"])


def _fields(row: Comparison) -> set[str]:
    return set(row.result.summary["settings"]["dataset"]["fields"])
