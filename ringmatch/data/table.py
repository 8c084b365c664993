"""CSV files as people and spreadsheets save them."""

import csv
import difflib
import itertools
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from ringmatch.errors import InputError

MAX_ROWS = 1_000_000
MAX_TITLE_ROWS = 20
EMPTY_CELLS = {"", "-", "na", "n/a", "#n/a", "nan", "null", "none"}
UNITS = re.compile(r"_(m|deg|px|metres|degrees|pixels)$")
FORMULA = re.compile(r"'*[\s]*[=+\-@\t\r\n]")


def as_text(value: str) -> str:
    """A cell that no spreadsheet will run. `Row.text` gives the value back."""
    return f"'{value}" if FORMULA.match(value) else value


@dataclass(frozen=True)
class Row:
    """`line` is the row's number in a spreadsheet. `cells` are keyed by the known columns."""

    line: int
    cells: dict[str, str]
    fault: str | None = None

    def text(self, column: str) -> str | None:
        cell = self.cells.get(column, "")
        return (cell[1:] if cell.startswith("'") and FORMULA.match(cell) else cell) or None

    def number(self, column: str) -> float | None:
        """None if the cell is empty; a ValueError naming the column if it is not one number."""
        cell = self.text(column) or ""
        if cell.lower() in EMPTY_CELLS:
            return None
        digits = re.sub(r"\s*(°|deg|m|px)$", "", cell.lstrip("'").replace("\N{MINUS SIGN}", "-"))
        if not re.fullmatch(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?", digits):
            raise ValueError(f"{column} is {cell!r}; write a plain number such as 1234.5")
        return float(digits.replace(",", "."))


def read_table(
    path: Path, columns: Collection[str], required: str, aliases: Mapping[str, str] | None = None
) -> Iterator[Row]:
    """The rows under the first line that names the `required` column.

    Headers match `columns` in any case and spacing, with or without their unit, or through
    `aliases`. Other columns are ignored, unless they look like a misspelling of a missing one.
    """
    spellings = {UNITS.sub("", column): column for column in columns}
    spellings |= {**(aliases or {}), **{column: column for column in columns}}
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            head = list(itertools.islice(file, MAX_TITLE_ROWS))
            skipped, delimiter = _find_header(path, head, spellings, required)
            lines = itertools.chain(head[skipped:], file)
            rows = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
            header = _header(path, next(rows), spellings)
            for line, cells in enumerate(rows, skipped + 2):
                if line > MAX_ROWS + skipped + 1:
                    raise InputError(f"{path}: more than the limit of {MAX_ROWS:,} rows; split it")
                cells = [cell.strip() for cell in cells]
                if any(cells):
                    known = {name: cell for name, cell in zip(header, cells, strict=False) if name}
                    fault = "more cells than columns; quote any cell that holds a separator"
                    yield Row(line, known, fault if any(cells[len(header) :]) else None)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}; check the path") from None
    except (UnicodeError, csv.Error):
        raise InputError(f"{path}: not UTF-8 CSV text; save it as CSV UTF-8") from None


def _plain(header: str) -> str:
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", header).lower().replace("meter", "metre")
    return "_".join(re.findall(r"[^\W_]+", words.replace("°", " deg")))


def _column(header: str, spellings: dict[str, str]) -> str | None:
    return spellings.get(_plain(header))


def _find_header(
    path: Path, head: list[str], spellings: dict[str, str], required: str
) -> tuple[int, str]:
    """The line and delimiter that name the most known columns."""
    found = []
    for (index, line), delimiter in itertools.product(enumerate(head), ",;\t|"):
        cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
        known = {_column(cell, spellings) for cell in cells} - {None}
        if required in known:
            found.append((-len(known), index, ",;\t|".index(delimiter), delimiter))
    if not found:
        raise InputError(f"{path}: no column named {required!r}; add a header row that has one")
    _, index, _, delimiter = min(found)
    return index, delimiter


def _header(path: Path, cells: list[str], spellings: dict[str, str]) -> list[str | None]:
    names = [_column(cell, spellings) for cell in cells]
    missing = [spelling for spelling, column in spellings.items() if column not in names]
    for cell, name in zip(cells, names, strict=True):
        if name and names.count(name) > 1:
            raise InputError(f"{path}: two columns mean {name!r}; remove or rename one")
        if not name and (close := difflib.get_close_matches(_plain(cell), missing, 1, 0.82)):
            raise InputError(
                f"{path}: unknown column {cell!r}; rename it {spellings[close[0]]!r}, or to "
                "something unlike that to have it ignored"
            )
    return names
