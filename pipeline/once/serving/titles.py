"""Find the catalogue's item for a title that is written a little differently."""

import re
import unicodedata
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile
from operator import eq
from string import ascii_lowercase
from typing import Literal

MOST_ALTERNATIVES = 5  # words that begin more titles than this are a topic, and no title
TYPO_LENGTHS = range(8, 81)  # in a shorter title, one letter too often makes another work

ARTICLES = "the|an?|l[ae]s?|l|el|los|il|der|die|das"
MOVED_ARTICLE = re.compile(rf", ({ARTICLES})'?(?=\s*(?::|$))")
LEADING_ARTICLE = re.compile(r"^(?:the|an?) ")
NOTE = re.compile(r"(?<=.)[(\[]([^()\[\]]*)[)\]]")
ACCENTS = re.compile("[\u0300-\u036f'\u2019]")
SEPARATORS = re.compile(r"[^\w+#\u0900-\u0dff]+")  # the range keeps the vowel signs of Indic scripts
NUMBER = re.compile(r"\d+|\b(?:[ivx]+|\w)\b")  # or any lone letter, as in `Vitamin C`
SEQUEL = re.compile(r"(?:part|vol|volume|book|season)\b|(?:\d+|[ivx]+)\b")
YEAR = re.compile(r"(?<=.) ((?:18|19|20)\d\d)$")


@dataclass(frozen=True)
class Found:
    """The rows that a title may mean, the most popular first.

    They are `clear` if they have one title; else `namesakes`, or longer titles with those `beginnings`.
    """

    rows: Sequence[int] = ()
    kind: Literal["clear", "namesakes", "beginnings"] = "clear"


class TitleIndex:
    """Looks titles up exactly, and then by their words alone, by their first words, and with one typo."""

    def __init__(self, titles: Sequence[str], by_popularity: Sequence[int]) -> None:
        self._titles = titles
        self._order = by_popularity

    def exact(self, title: str) -> Sequence[int]:
        """The rows with this title, in any letter case and spacing."""
        return self._exact.get(plain(title), ())

    def near(self, title: str) -> Found:
        """For a title that is not `exact`. A year, a number or a note in brackets must not disagree."""
        name, notes = parsed(title)
        if not name:
            return Found()
        rows = self._named([name], notes)
        if not rows and (year := YEAR.search(name)):
            rows = [row for row in self._names.get(name[: year.start()], ()) if year[1] in self._notes(row)]
        if rows := rows or self._named(self._with_typo(name), notes):
            return Found(rows, "clear" if self._have_one_title(rows) else "namesakes")
        return self._beginning(name, notes)

    def warm_up(self) -> None:
        self.exact("")
        self._beginning("", set())

    def _have_one_title(self, rows: Sequence[int]) -> bool:
        return len({plain(self._titles[row]) for row in rows}) == 1

    def _named(self, names: Iterable[str], notes: set[str]) -> list[int]:
        """The rows with any of these names that have all of `notes`, or else that have none of their own."""
        rows = [row for name in names for row in self._names.get(name, ())]
        return [row for row in rows if notes <= self._notes(row)] or [
            row for row in rows if not self._notes(row)
        ]

    def _notes(self, row: int) -> set[str]:
        return parsed(self._titles[row])[1]

    def _with_typo(self, name: str) -> list[str]:
        """The names that differ by one letter missing, added, changed or swapped, and by no number."""
        if len(name) not in TYPO_LENGTHS:
            return []
        letters = {*ascii_lowercase, " ", *name}
        edits = set()
        place = bisect_left(self._sorted, name)
        # Up to its typo a name is like the one that was meant, and none is so for longer than a neighbour.
        agreed = [_agreement(name, other) for other in self._sorted[max(0, place - 1) : place + 1]]
        for n in range(max(agreed, default=0) + 1):
            head = name[:n]
            tail = name[n:]
            rest = tail[1:]
            edits |= {head + rest, head + tail[1:2] + tail[:1] + tail[2:]}
            edits.update([head + letter + end for letter in letters for end in (tail, rest)])
        numbers = NUMBER.findall(name)
        return sorted(edit for edit in edits if edit in self._names and NUMBER.findall(edit) == numbers)

    def _beginning(self, name: str, notes: set[str]) -> Found:
        """The titles that go on after these words. One that goes on with a number may be a sequel."""
        first = bisect_left(self._sorted, f"{name} ")
        longer = [
            other
            for other in self._sorted[first : first + MOST_ALTERNATIVES + 1]
            if other.startswith(f"{name} ")
        ]
        if len(longer) > MOST_ALTERNATIVES:
            return Found()
        rows = self._named(longer, notes)
        if " " not in name:  # one word may be a title only before a subtitle
            rows = [row for row in rows if _name(self._titles[row].partition(":")[0]) == name]
            return Found(rows, "beginnings")
        sequel = any(SEQUEL.match(other, len(name) + 1) for other in longer)
        return Found(rows, "clear" if self._have_one_title(rows) and not sequel else "beginnings")

    @cached_property
    def _exact(self) -> dict[str, tuple[int, ...]]:
        return self._grouped(map(plain, self._titles))

    @cached_property
    def _names(self) -> dict[str, tuple[int, ...]]:
        return self._grouped(map(_name, self._titles))

    @cached_property
    def _sorted(self) -> list[str]:
        return sorted(self._names)

    def _grouped(self, keys: Iterable[str]) -> dict[str, tuple[int, ...]]:
        listed = list(keys)
        rows = defaultdict(list)
        for row in self._order:
            rows[listed[row]].append(row)
        rows.pop("", None)
        return {
            key: tuple(found) for key, found in rows.items()
        }  # which the garbage collector need not visit


def plain(title: str) -> str:
    return " ".join(title.casefold().split())


def parsed(title: str) -> tuple[str, set[str]]:
    """A title's words with no accents, punctuation or article; and the words of its notes in brackets."""
    return _name(title), {word for note in NOTE.findall(title) for word in _words(note.casefold()).split()}


def _agreement(first: str, second: str) -> int:
    """The length of the beginning that they share."""
    return len([*takewhile(bool, map(eq, first, second))])


def _name(title: str) -> str:
    text = NOTE.sub(" ", title.casefold())
    if moved := MOVED_ARTICLE.search(text):
        joint = "" if moved[1] == "l" else " "
        text = f"{moved[1]}{joint}{text[: moved.start()]}{text[moved.end() :]}"
    return LEADING_ARTICLE.sub("", _words(text))


def _words(text: str) -> str:
    text = ACCENTS.sub("", unicodedata.normalize("NFKD", text)).replace("&", " and ")
    return SEPARATORS.sub(" ", text).strip()
