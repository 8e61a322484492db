"""Figures, targets and tables, as Markdown and as JSON."""

import operator
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal


@dataclass(frozen=True)
class Figure:
    """The median of some rounds."""

    rounds: Sequence[float]
    style: str = "{:,.2f}"

    @property
    def value(self) -> float:
        return statistics.median(self.rounds)

    def __str__(self) -> str:
        return self.style.format(self.value)


@dataclass(frozen=True)
class Target:
    relation: Literal["≥", ">", "≤", "<"]
    bound: float

    def judge(self, value: float) -> list["Cell"]:
        """The cells of the columns "Target" and "Met"."""
        holds = {"≥": operator.ge, ">": operator.gt, "≤": operator.le, "<": operator.lt}[self.relation]
        return [f"{self.relation} {self.bound:.4g}", "yes" if holds(value, self.bound) else "**no**"]


Cell = str | Figure
NONE = "-"


@dataclass(frozen=True)
class Row:
    """A row, with the title of its table. Each cell is under its column's name."""

    table: str
    cells: dict[str, Cell]


def judged(table: str, cells: dict[str, Cell], value: float | None = None, target: Target | None = None) -> Row:
    """A row that ends with `target`, and whether `value` meets it."""
    bound, met = target.judge(value) if target and value is not None else (NONE, NONE)
    return Row(table, {**cells, "Target": bound, "Met": met})


@dataclass
class Report:
    facts: dict[str, str]
    tables: dict[str, list[dict[str, Cell]]] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)

    def add(self, row: Row) -> None:
        self.tables.setdefault(row.table, []).append(row.cells)

    def markdown(self) -> str:
        parts = [f"### {title}\n\n{_table(rows)}" for title, rows in self.tables.items()]
        if self.failures:
            parts.append(f"### Runs that failed their checks\n\n{_list(self.failures)}")
        return "\n\n".join([*parts, _list(self.facts)])

    def json(self) -> dict[str, object]:
        tables = {
            title: [{column: _plain(cell) for column, cell in row.items()} for row in rows]
            for title, rows in self.tables.items()
        }
        return {"facts": self.facts, "tables": tables, "failures": self.failures}


def _table(rows: list[dict[str, Cell]]) -> str:
    columns = list(dict.fromkeys(column for row in rows for column in row))
    lines = [columns, ["---"] * len(columns), *([str(row.get(column, NONE)) for column in columns] for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _list(items: dict[str, str]) -> str:
    return "\n".join(f"- {name}: {text}" for name, text in items.items())


def _plain(cell: Cell) -> object:
    return {"median": cell.value, "rounds": list(cell.rounds)} if isinstance(cell, Figure) else cell
