"""Tables of text for the terminal, Markdown, LaTeX and CSV. In each, a cell stays text whatever it holds."""

import csv
import io
import re
from collections.abc import Callable, Collection, Sequence

from tabulate import tabulate

Row = Sequence[str]
MARKS = "†‡"  # that may follow a number
NUMBER = re.compile(rf"[-+<]?\$?[\d,.]+( ± [\d.]+)?%?[{MARKS}]?|")
FORMULA = r"^\s*[-+=@]"  # the start of a text that a spreadsheet would run
LATEX = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    **{character: f"{{{character}}}" for character in "[]*"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "±": r"$\pm$",
    "Δ": r"$\Delta$",
    "→": r"$\rightarrow$",
    "†": r"$^\dagger$",
    "‡": r"$^\ddagger$",
}


class Bold(str):
    """A number to set in bold, where the format can."""


def terminal(header: Row, rows: Sequence[Row]) -> str:
    return _table(header, rows, "simple", _printable)


def markdown(header: Row, rows: Sequence[Row]) -> str:
    def cell(text: str) -> str:
        return f"**{in_markdown(text)}**" if isinstance(text, Bold) else in_markdown(text)

    return _table(header, rows, "pipe", cell)


def in_markdown(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&~$]", r"\\\g<0>", _printable(text))


def latex(header: Row, rows: Sequence[Row], rules: Collection[int] = ()) -> str:
    """A `tabular` for booktabs, with a rule above each row of `rules`."""
    sides = "".join("r" if numeric else "l" for numeric in numeric_columns(header, rows))
    lines = [rf"\begin{{tabular}}{{{sides}}}", r"\toprule"]
    for n, row in enumerate([header, *rows], -1):
        if n == 0 or n in rules:
            lines.append(r"\midrule")
        lines.append(" & ".join(map(_latex_cell, row)) + r" \\")
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}"])


def in_latex(text: str) -> str:
    return _printable(text).translate(str.maketrans(LATEX))


def as_csv(header: Row, rows: Sequence[Sequence[str | float | None]]) -> str:
    """A text that a spreadsheet would run as a formula gets an apostrophe in front."""
    buffer = io.StringIO()
    csv.writer(buffer, lineterminator="\n").writerows(
        [f"'{cell}" if isinstance(cell, str) and re.match(FORMULA, cell) else cell for cell in row]
        for row in [header, *rows]
    )
    return buffer.getvalue()


def numeric_columns(header: Row, rows: Sequence[Row]) -> list[bool]:
    return [all(NUMBER.fullmatch(row[n]) for row in rows) for n in range(len(header))]


def _latex_cell(cell: str) -> str:
    """A number gets a real minus sign, and its mark hangs outside the column, so that the digits line up."""
    if not NUMBER.fullmatch(cell):
        return in_latex(cell)
    number = cell.rstrip(MARKS)
    text = in_latex(number).replace("-", "$-$")
    if isinstance(cell, Bold):
        text = rf"\textbf{{{text}}}"
    return text if number == cell else rf"{text}\rlap{{{LATEX[cell[-1]]}}}"


def _printable(text: str) -> str:
    """Control characters, which could break a row or drive a terminal, become spaces."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", text)


def _table(header: Row, rows: Sequence[Row], style: str, escape: Callable[[str], str]) -> str:
    head, *body = ([escape(cell) for cell in row] for row in [header, *rows])
    sides = ["right" if numeric else "left" for numeric in numeric_columns(header, rows)]
    return tabulate(body, head, style, disable_numparse=True, colalign=sides if rows else None)
