"""The records of a CSV or TSV file as people save it."""

import csv
import re
from collections import deque
from collections.abc import Iterator

from once.data.files.lines import TextFile

SEPARATORS = ",;\t|"


def split_line(line: str, separator: str) -> list[str]:
    """One line's cells. Quotes count only where they enclose a whole cell; any others are text."""
    end = re.escape(separator)
    cells = re.findall(rf' *(?:"((?:[^"]|"")*)" *|([^{end}]*)){end}', line + separator)
    return [quoted.replace('""', '"') or plain for quoted, plain in cells]


def records(
    file: TextFile, lines: Iterator[tuple[int, str]], separator: str, width: int
) -> Iterator[tuple[int, list[str]]]:
    """Each record's first line and cells. A quoted cell may span lines, but a stray quote swallows none."""
    again: deque[tuple[int, str]] = deque()

    def take() -> tuple[int, str] | None:
        return again.popleft() if again else next(lines, None)

    def record(taken: list[tuple[int, str]]) -> Iterator[str]:
        yield taken[0][1] + "\n"
        while following := take():
            taken.append(following)
            yield following[1] + "\n"

    while start := take():
        number, line = start
        if '"' not in line:
            yield number, line.split(separator)
            continue
        taken = [start]
        try:
            cells = next(csv.reader(record(taken), delimiter=separator, skipinitialspace=True, strict=True))
        except csv.Error:
            cells = []
        if len(cells) != width or (len(taken) > 1 and _are_rows(file, taken, separator, width)):
            again.extendleft(reversed(taken[1:]))
            cells = split_line(line.replace('\\"', '""'), separator)  # some exports escape with a backslash
        yield number, cells


def _are_rows(file: TextFile, lines: list[tuple[int, str]], separator: str, width: int) -> bool:
    """Whether lines that two quotes join into one record are each a whole row, and the quotes strays."""
    rows = [split_line(line, separator) for _, line in lines if line.strip()]
    if any(len(row) != width for row in rows):
        return False
    if any(all(re.fullmatch(r"\S*\d\S*", cell) for cell in column) for column in zip(*rows, strict=True)):
        return True  # they share a column of ids or numbers
    if not any(f"{separator} " in line for _, line in lines[1:]):  # prose has a space after a comma
        raise file.error(
            lines[0][0],
            f"a quote opens here and closes on line {lines[-1][0]}, yet each line looks like a whole row. "
            "Double a quote that is text, and put its field in quotes, or save the table as Parquet",
        )
    return False
