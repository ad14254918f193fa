"""Reads CSV tables as people save or type them.

A table may have any common separator, a title above its header, decimal commas, and times such as 1:02.5.
"""

import csv
import io
import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice

from mgca.data.documents import Document
from mgca.data.findings import Findings
from mgca.errors import InputError

SEPARATORS = ",;\t|"
_ALIASES = {"video-id": "video", "t-start": "start", "t-end": "end"}  # ActivityNet's and ActionFormer's
_NUMBER = re.compile(r"[+-]?(\d+(?:[.,]\d*)?|[.,]\d+)(e[+-]?\d+)?", re.IGNORECASE)
_MAYBE_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_CLOCK = re.compile(r"(?:(\d{1,9}):(?=[0-5]?\d:))?(\d{1,9}):([0-5]\d(?:[.,]\d+)?)")
_FORMULA = re.compile(r"'*[=+@\t\r-]")


def escape_formula(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run as a formula. `Sheet.text` removes it."""
    return f"'{text}" if _FORMULA.match(text) else text


def parse_number(cell: str) -> float:
    """Parse a number with a decimal point or comma. Return NaN for anything else."""
    return float(cell.replace(",", ".")) if _NUMBER.fullmatch(cell) else math.nan


def parse_time(cell: str) -> float:
    """Parse a number or `[hh:]mm:ss[.s]` as seconds. Return NaN for anything else."""
    if clock := _CLOCK.fullmatch(cell):
        hours, minutes, seconds = clock.groups("0")
        return int(hours) * 3600 + int(minutes) * 60 + float(seconds.replace(",", "."))
    return parse_number(cell)


def is_time(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell) or _CLOCK.fullmatch(cell))


@dataclass(slots=True)
class Row:
    line: int
    cells: dict[str, str]


@dataclass(frozen=True)
class Sheet:
    """A table's rows. Its methods parse a cell, or raise an error that names the line and the column."""

    name: str
    separator: str
    rows: list[Row]
    unused_columns: dict[str, set[str]] = field(default_factory=dict)  # each one's title and values
    titles: Mapping[str, str] = field(default_factory=dict)  # what the file calls each column

    def place(self, row: Row) -> str:
        return f"{self.name}, line {row.line}"

    def error(self, row: Row, problem: str) -> InputError:
        return InputError(f"{self.place(row)}: {problem}")

    def _cell_error(self, row: Row, column: str, problem: str) -> InputError:
        return self.error(row, f"{self.titles.get(column, column)} is {problem}")

    def text(self, row: Row, column: str) -> str:
        cell = row.cells[column]
        if not cell:
            raise self._cell_error(row, column, "empty. Fill it in or remove the row.")
        return cell[1:] if cell[0] == "'" and _FORMULA.match(cell) else cell

    def number(self, row: Row, column: str) -> float:
        cell = self.text(row, column)
        value = parse_number(cell)
        if not math.isfinite(value):
            or_time = ", or a time, such as 20:34.5" if column in ("start", "end", "duration") else ""
            raise self._cell_error(row, column, f"{cell!r}. Write a plain number, such as 1234.5{or_time}.")
        mark = cell[-4:-3]
        if mark in ".," and _MAYBE_THOUSANDS.fullmatch(cell) and mark not in self._decimal_marks:
            fix = f"Write {cell.replace(mark, '')} or {cell.replace(mark, '.')}0."
            raise self._cell_error(
                row, column, f"{cell!r}, where {mark!r} could mark decimals or thousands. {fix}"
            )
        return value

    def seconds(self, row: Row, column: str) -> float:
        cell = row.cells[column]
        seconds = parse_time(cell) if ":" in cell else math.nan
        return self.number(row, column) if math.isnan(seconds) else seconds

    @cached_property
    def _decimal_marks(self) -> set[str]:
        """Return the marks that the whole table shows to be decimal in a number like 1,234 or 1.234."""
        columns = ("start", "end", "score", "duration", "fps")
        cells = {row.cells.get(column, "") for row in self.rows for column in columns}
        certain, doubtful = set[str](), set[str]()
        for cell in filter(_NUMBER.fullmatch, cells):
            marks = doubtful if _MAYBE_THOUSANDS.fullmatch(cell) else certain
            marks.update({".", ","} & set(cell))
        if certain or len(doubtful) > 1:
            return certain
        # A locale that separates cells by commas groups thousands by commas. One that separates them by
        # semicolons groups by points, which is likely if the other numbers are whole.
        if self.separator == ",":
            return doubtful - {","}
        if self.separator == ";" and any(cell.isdigit() for cell in cells):
            return doubtful - {"."}
        return doubtful


def records(document: Document, separator: str) -> Iterator[tuple[int, list[str]]]:
    """Yield the number of each row's last line, and the row's cells."""
    reader = csv.reader(io.StringIO(document.text), delimiter=separator, skipinitialspace=True)
    try:
        for cells in reader:
            yield reader.line_num, [cell.strip() for cell in cells]
    except csv.Error as error:
        place = f"{document}, line {reader.line_num}"
        raise InputError(f"{place}: {error}. Look for an unclosed quote.") from None


def first_records(document: Document, separator: str) -> list[tuple[int, list[str]]]:
    """Return the first 50 rows, which are enough to find the header and to tell the format."""
    return list(islice(records(replace(document, text=document.text[:65536]), separator), 50))


def _normalize_title(cell: str) -> str:
    return " ".join(cell.casefold().replace("_", " ").split())


def _normalize_header(cells: Iterable[str]) -> list[str]:
    names = [_normalize_title(cell) for cell in cells]
    return [_ALIASES[name] if name in _ALIASES and _ALIASES[name] not in names else name for name in names]


def _find_header(document: Document, titles: Iterable[str]) -> tuple[str, int, list[str]]:
    """Return the separator, line and normalized cells of the row that holds most of the titles."""
    wanted = set(_normalize_header(titles))
    candidates = [
        (separator, line, _normalize_header(cells))
        for separator in SEPARATORS
        for line, cells in first_records(document, separator)
    ]
    return max(candidates, key=lambda candidate: len(wanted.intersection(candidate[2])), default=(",", 0, []))


def missing_columns(document: Document, titles: Sequence[str]) -> list[str]:
    _, _, header = _find_header(document, titles)
    return [title for title, key in zip(titles, _normalize_header(titles), strict=True) if key not in header]


def has_columns(document: Document, *titles: str) -> bool:
    return document.is_table and not missing_columns(document, titles)


def read_sheet(
    document: Document,
    columns: Sequence[str],
    findings: Findings,
    optional: Sequence[str] = (),
    titles: Mapping[str, str] | None = None,
) -> Sheet:
    """Read the rows under the header that names `columns`, whatever its separator, case, order or line.

    `titles` maps a column to its title in the header, where the two differ.
    """
    titles = {column: (titles or {}).get(column, column) for column in (*columns, *optional)}
    keys = dict(zip(titles, _normalize_header(titles.values()), strict=True))
    separator, header_line, header = _find_header(document, titles.values())
    if missing := [titles[column] for column in columns if keys[column] not in header]:
        expected = ",".join(titles[column] for column in columns)
        raise InputError(f"{document} has no {', '.join(missing)} column. Its header must be {expected}.")
    if repeated := [titles[column] for column, key in keys.items() if header.count(key) > 1]:
        raise InputError(f"{document} has two columns named {repeated[0]}. Rename or remove one.")
    width = max(index for index, name in enumerate(header) if name) + 1
    used = {column: header.index(key) for column, key in keys.items() if key in header}
    unused = {index: name for index, name in enumerate(header[:width]) if index not in used.values()}

    sheet = Sheet(str(document), separator, [], {name: set() for name in unused.values()}, titles)
    previous_line, first_title = header_line, ""
    for last_line, cells in records(document, separator):
        if last_line <= header_line:
            first_title = _normalize_title(cells[0]) if cells else ""
            continue
        line, previous_line = previous_line + 1, last_line
        if not any(cells):
            continue
        if _normalize_title(cells[0]) == first_title and _normalize_header(cells) == header:
            continue  # The header is repeated where files were joined.
        if any(cells[width:]):
            fix = f"Put quotes around any cell that holds {separator!r}."
            findings.errors.append(f"{document}, line {line}: more cells than the header has. {fix}")
        elif last_line > line and any(cell.count(separator) >= len(columns) for cell in cells):
            findings.errors.append(
                f"{document}, line {line}: a quote swallows the rows that follow. Close it."
            )
        else:
            cells += [""] * (width - len(cells))
            sheet.rows.append(Row(line, {column: cells[index] for column, index in used.items()}))
            for index, name in unused.items():
                if cells[index]:
                    sheet.unused_columns[name].add(cells[index])
    return sheet
