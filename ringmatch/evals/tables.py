"""One table of text, for the terminal, Markdown and the page."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from rich import box
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

from ringmatch.evals.stats import Estimate

UNDEFINED = "-"
UNWRAPPED_COLUMNS = 400


@dataclass(frozen=True)
class Table:
    """Each row maps a column's heading to its text; the first `labels` columns name the row."""

    title: str
    rows: Sequence[dict[str, str]]
    labels: int = 1
    note: str = ""

    @property
    def columns(self) -> list[str]:
        """Those with something to show."""
        headings = self.rows[0] if self.rows else {}
        return [
            heading
            for index, heading in enumerate(headings)
            if index < self.labels or any(row[heading] != UNDEFINED for row in self.rows)
        ]


def worth_showing(*tables: Table) -> list[Table]:
    return [table for table in tables if len(table.columns) > table.labels]


def number(figure: Estimate | float | None, spec: str = ".1f", scale: float = 1) -> str:
    """A figure, followed by its interval if it has one."""
    if not isinstance(figure, Estimate):
        return UNDEFINED if figure is None else format(figure * scale, spec)
    value, low, high = (number(end, spec, scale) for end in (figure.value, figure.low, figure.high))
    return value if UNDEFINED in (value, low) else f"{value} [{low}, {high}]"


def percent(figure: Estimate | float | None, spec: str = ".1f") -> str:
    return number(figure, spec, 100)


def print_tables(tables: Sequence[Table]) -> None:
    # A terminal that is too narrow should wrap lines; rich would cut figures short instead.
    console = Console(width=UNWRAPPED_COLUMNS)
    for table in tables:
        drawn = RichTable(
            box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0)
        )
        for index, heading in enumerate(table.columns):
            drawn.add_column(Text(heading), justify="left" if index < table.labels else "right")
        for row in table.rows:
            drawn.add_row(*(Text(row[heading]) for heading in table.columns))
        console.print(Text(table.title, "bold"), drawn)
        console.print(Text(f"{table.note}\n" if table.note else "", "dim"), soft_wrap=True)


def markdown(tables: Sequence[Table]) -> str:
    lines = []
    for table in tables:
        columns = table.columns
        rule = "|" + "---|" * table.labels + "--:|" * (len(columns) - table.labels)
        body = [_markdown_row([row[heading] for heading in columns]) for row in table.rows]
        lines += [f"### {_escaped(table.title)}", "", _markdown_row(columns), rule, *body, ""]
        lines += [_escaped(table.note), ""] if table.note else []
    return "\n".join(lines)


def _markdown_row(cells: Sequence[str]) -> str:
    return f"| {' | '.join(map(_escaped, cells))} |"


def _escaped(text: str) -> str:
    """Brackets are left for the intervals: they make a link only before a parenthesis."""
    return re.sub(r"[\\`*_|<>&]|(?<=\])\(", r"\\\g<0>", " ".join(text.split()))
