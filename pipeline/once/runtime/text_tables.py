"""Tables of text for the terminal, Markdown, LaTeX and CSV. In each, a cell stays text whatever it holds."""

import csv
import io
import re
from collections.abc import Callable, Sequence

from tabulate import tabulate

Row = Sequence[str]
NUMBER = re.compile(r"[-+<]?\$?[\d,.]+( ± [\d.]+)?%?|")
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
}


def terminal(header: Row, rows: Sequence[Row]) -> str:
    return _table(header, rows, "simple", str)


def markdown(header: Row, rows: Sequence[Row]) -> str:
    return _table(header, rows, "pipe", in_markdown)


def in_markdown(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&~$]", r"\\\g<0>", text)


def latex(header: Row, rows: Sequence[Row]) -> str:
    return _table(header, rows, "latex_raw", lambda text: text.translate(str.maketrans(LATEX)))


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


def _table(header: Row, rows: Sequence[Row], style: str, escape: Callable[[str], str]) -> str:
    """Control characters, which could break a row or drive a terminal, become spaces."""
    head, *body = (
        [escape(re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", cell)) for cell in row] for row in [header, *rows]
    )
    sides = ["right" if numeric else "left" for numeric in numeric_columns(header, rows)]
    return tabulate(body, head, style, disable_numparse=True, colalign=sides if rows else None)
