"""What has been understood of the two tables, and the one round of questions about the rest.

Each question comes with its likeliest answer, and reading goes on as if that had been given. So one message
holds every question, and the params that it offers are known to work.
"""

from collections.abc import Iterable, Mapping
from typing import Any

import polars as pl
import yaml

from once.data.files.columns import USUAL, Column, called
from once.data.files.table import Table
from once.data.sets.own_tables.settings import OwnTables
from once.errors import OnceError

SHOWN_COLUMNS = 40


class DeadEndError(OnceError):
    """A question that has no likely answer, so that reading cannot go on to the others."""


class Questions:
    """The questions about a user's tables, and the params that would answer them."""

    def __init__(self) -> None:
        self.asked: list[str] = []
        self.answers: dict[str, Any] = {}  # by key under overrides.dataset, such as columns.user

    def ask(self, question: str, answers: Mapping[str, Any]) -> None:
        keys = " and ".join(f"overrides.dataset.{key.removesuffix('.items')}" for key in answers)
        self.asked.append(f"{question} ({keys})" if keys else question)
        self.answers |= answers

    def error(self, dataset: OwnTables, tables: Iterable["Roles"]) -> OnceError:
        """One message: what was understood, every question, and the params to paste."""
        lines = ["Your tables need a closer look. This is what was understood:"]
        for roles in tables:
            lines += ["", *roles.describe()]
        lines += ["", *(f"{number}. {question}" for number, question in enumerate(self.asked, 1))]
        if self.answers:
            params = yaml.safe_dump(
                {"overrides": {"dataset": self._params(dataset)}},
                sort_keys=False,
                allow_unicode=True,
                default_flow_style=None,
                width=1000,
            )
            lines += [
                "",
                "These are the likeliest answers. Check them, and put them in params.yaml:",
                "",
                params,
            ]
        return OnceError("\n".join(lines).rstrip())

    def _params(self, dataset: OwnTables) -> dict[str, Any]:
        """The answers, among the keys about reading that are set already."""
        keys = {"items", "interactions", "encoding", "header", "time_format", "positive", "events"}
        params = dataset.model_dump(mode="json", include=keys, exclude_none=True)
        params["columns"] = {role: name for role, name in dataset.columns.items() if name != "auto"}
        for key, answer in self.answers.items():
            section, _, inner = key.partition(".")
            params[section] = params[section] | {inner: answer} if inner else answer
        return {key: value for key, value in params.items() if value != {}}


class Roles:
    """One table's columns, and the role that each has been given so far."""

    def __init__(self, table: Table, chosen: Mapping[str, str | None], questions: Questions) -> None:
        self.table = table
        self.file = table.file
        self.chosen = dict(chosen)
        self.questions = questions
        self.found: dict[str, str] = {}  # role → column
        self.rows = table.head
        self._columns: dict[str, Column] = {}

    def hold(self, rows: pl.DataFrame) -> None:
        """Judge these rows from now on."""
        self.rows = rows
        self._columns = {}

    def column(self, name: str) -> Column:
        if name not in self._columns:
            self._columns[name] = Column(self.rows[name] if name in self.rows else self.table.head[name])
        return self._columns[name]

    def __getitem__(self, role: str) -> Column:
        return self.column(self.found[role])

    def unused(self) -> list[Column]:
        taken = {"line", *self.found.values()}
        return [self.column(name) for name in self.rows.columns if name not in taken]

    def usual(self, role: str) -> list[Column]:
        """The unused columns that have one of a role's usual names, the likeliest first."""
        names = called((column.name for column in self.unused()), USUAL[role])
        return [self.column(name) for name in names]

    def is_open(self, role: str) -> bool:
        """Whether a role is still to be found: params neither name its column nor say that there is none."""
        return role not in self.found and self.chosen.get(role) is not None

    def take_chosen(self, roles: Iterable[str]) -> None:
        """Give each of `roles` the column that params name for it."""
        for role in roles:
            wanted = self.chosen.get(role)
            if wanted and wanted != "auto" and (names := called(self.table.header, [wanted])):
                self.found[role] = wanted if wanted in self.table.header else names[0]

    def take(self, role: str, column: Column | None) -> None:
        """Give a role its column, or none. If params name a column that is not there, that is a question."""
        if self.chosen.get(role) not in ("auto", None):
            self.ask(role, column, f"{self.file} has no {role} column called {self.chosen[role]}.")
        elif column:
            self.found[role] = column.name

    def ask(self, role: str, likeliest: Column | None, question: str) -> None:
        """Ask which column has a role, and go on with the likeliest."""
        self.questions.ask(question, {f"columns.{role}": likeliest and likeliest.name.strip()})
        self.chosen[role] = None
        if likeliest:
            self.found[role] = likeliest.name

    def lacks(self, role: str) -> str:
        """The start of a question about a role that the table needs."""
        wanted = self.chosen.get(role)
        if wanted not in ("auto", None):
            return f"{self.file} has no {role} column called {wanted}."
        if self.table.headerless:
            return f"{self.file} has no header to say which its {role} column is (overrides.dataset.header)."
        return f"{self.file} has no {role} column of a usual name."

    def describe(self) -> list[str]:
        """A line for each column, with its role and a few values."""
        roles = {name: role for role, name in self.found.items()}
        header = self.table.header
        names = [name for n, name in enumerate(header) if n < SHOWN_COLUMNS or name in roles]
        width = max((len(name[:40]) for name in names), default=0)
        lines = [f"{self.file}, which has no header" if self.table.headerless else str(self.file)]
        lines += [
            f"  {name[:40]:{width}}  {roles.get(name, '-'):11}  {self.column(name).examples()}"
            for name in names
        ]
        if len(header) > len(names):
            lines.append(f"  and {len(header) - len(names)} more columns")
        return lines
