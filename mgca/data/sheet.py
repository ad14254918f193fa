"""Tables as people save or type them."""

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
_HEADER_WITHIN = 50  # rows
_ALIASES = {"video-id": "video", "t-start": "start", "t-end": "end"}  # ActivityNet's and ActionFormer's
_NUMBER = re.compile(r"[+-]?(\d+(?:[.,]\d*)?|[.,]\d+)(e[+-]?\d+)?", re.IGNORECASE)
_MAYBE_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_CLOCK = re.compile(r"(?:(\d{1,9}):(?=[0-5]?\d:))?(\d{1,9}):([0-5]\d(?:[.,]\d+)?)")
_FORMULA = re.compile(r"'*[=+@\t\r-]")


def spreadsheet_text(text: str) -> str:
    """With an apostrophe before anything that a spreadsheet would run as a formula. `Sheet.text` drops it."""
    return f"'{text}" if _FORMULA.match(text) else text


def is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell))


def is_time(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell) or _CLOCK.fullmatch(cell))


@dataclass(slots=True)
class Row:
    line: int
    cells: dict[str, str]


@dataclass(frozen=True)
class Sheet:
    name: str
    separator: str
    rows: list[Row]
    others: dict[str, set[str]] = field(default_factory=dict)  # the cells of the columns not asked for
    titles: Mapping[str, str] = field(default_factory=dict)  # what the file calls a column, for messages

    def place(self, row: Row) -> str:
        return f"{self.name}, line {row.line}"

    def error(self, row: Row, problem: str) -> InputError:
        return InputError(f"{self.place(row)}: {problem}")

    def _title(self, column: str) -> str:
        return self.titles.get(column, column)

    def text(self, row: Row, column: str) -> str:
        if not (cell := row.cells[column]):
            raise self.error(row, f"{self._title(column)} is empty. Fill it in or remove the row.")
        return cell[1:] if cell[0] == "'" and _FORMULA.match(cell) else cell

    def number(self, row: Row, column: str) -> float:
        cell = self.text(row, column)
        if not _NUMBER.fullmatch(cell) or not math.isfinite(value := float(cell.replace(",", "."))):
            clock = ", or a time, such as 20:34.5" if column in ("start", "end", "duration") else ""
            fix = f"Write a plain number, such as 1234.5{clock}."
            raise self.error(row, f"{self._title(column)} is {cell!r}. {fix}")
        if cell[-4:-3] in ".," and _MAYBE_THOUSANDS.fullmatch(cell) and not self._is_decimal_mark(cell[-4]):
            raise self.error(
                row,
                f"{self._title(column)} is {cell!r}, where {cell[-4]!r} could mark decimals or thousands. "
                f"Write {cell[:-4]}{cell[-3:]} or {cell[:-4]}.{cell[-3:]}0.",
            )
        return value

    def seconds(self, row: Row, column: str) -> float:
        """Seconds, from a number or from `[hh:]mm:ss[.s]`."""
        if ":" in row.cells[column] and (clock := _CLOCK.fullmatch(row.cells[column])):
            hours, minutes, seconds = clock.groups("0")
            return int(hours) * 3600 + int(minutes) * 60 + float(seconds.replace(",", "."))
        return self.number(row, column)

    def _is_decimal_mark(self, mark: str) -> bool:
        """Whether the rest of the file shows that the mark in a number like 1,234 or 1.234 is decimal."""
        certain, doubtful, has_whole_numbers = self._marks
        if certain:
            return mark in certain
        # Where semicolons separate, points group thousands; where commas separate, commas do.
        groups_here = {";": ".", ",": ","}.get(self.separator) == mark
        return doubtful == {mark} and not (groups_here and (mark == "," or has_whole_numbers))

    @cached_property
    def _marks(self) -> tuple[set[str], set[str], bool]:
        """The marks that must be decimal, those that might group thousands, and whether a number has none."""
        columns = ("start", "end", "score", "duration", "fps")
        cells = list(filter(is_number, {row.cells.get(name, "") for row in self.rows for name in columns}))
        certain: set[str] = set()
        doubtful: set[str] = set()
        for cell in cells:
            (doubtful if _MAYBE_THOUSANDS.fullmatch(cell) else certain).update({".", ","} & set(cell))
        return certain, doubtful, any(map(str.isdigit, cells))


def records(document: Document, separator: str) -> Iterator[tuple[int, list[str]]]:
    """Each row's last line, and its cells."""
    reader = csv.reader(io.StringIO(document.text), delimiter=separator, skipinitialspace=True)
    try:
        for cells in reader:
            yield reader.line_num, [cell.strip() for cell in cells]
    except csv.Error as error:
        raise InputError(
            f"{document}, line {reader.line_num}: {error}. Look for an unclosed quote."
        ) from None


def first_records(document: Document, separator: str) -> list[tuple[int, list[str]]]:
    """Enough to tell what a table is."""
    return list(islice(records(replace(document, text=document.text[:65536]), separator), _HEADER_WITHIN))


def _title(cell: str) -> str:
    return " ".join(cell.casefold().replace("_", " ").split())


def _as_header(cells: Sequence[str]) -> list[str]:
    names = list(map(_title, cells))
    return [_ALIASES[name] if name in _ALIASES and _ALIASES[name] not in names else name for name in names]


def _find_header(document: Document, titles: Iterable[str]) -> tuple[str, int, list[str]]:
    """The separator, line and cells of the row that holds most of the titles."""
    wanted = set(titles)
    candidates = [
        (separator, line, _as_header(cells))
        for separator in SEPARATORS
        for line, cells in first_records(document, separator)
    ]
    return max(candidates, key=lambda found: len(wanted.intersection(found[2])), default=(",", 0, []))


def missing_columns(document: Document, titles: Sequence[str]) -> list[str]:
    header = _find_header(document, wanted := _as_header(titles))[2]
    return [title for title, own in zip(titles, wanted, strict=True) if own not in header]


def has_columns(document: Document, *titles: str) -> bool:
    return document.is_table and not missing_columns(document, titles)


def read_sheet(
    document: Document,
    columns: Sequence[str],
    findings: Findings,
    optional: Sequence[str] = (),
    titles: Mapping[str, str] | None = None,
) -> Sheet:
    """The rows under the header that names `columns`, whatever its separator, case, order or line.

    `titles` are what the header calls the columns that it does not call by their names.
    """
    given = {column: (titles or {}).get(column, column) for column in (*columns, *optional)}
    titled = dict(zip(given, _as_header(list(given.values())), strict=True))
    separator, header_line, header = _find_header(document, titled.values())
    if missing := [given[column] for column in columns if titled[column] not in header]:
        raise InputError(
            f"{document} has no {', '.join(missing)} column. "
            f"Its header must be {','.join(given[column] for column in columns)}."
        )
    wanted = {column: header.index(title) for column, title in titled.items() if title in header}
    if twice := [given[column] for column in wanted if header.count(titled[column]) > 1]:
        raise InputError(f"{document} has two columns named {twice[0]}. Rename or remove one.")
    width = max(index for index, name in enumerate(header) if name) + 1
    unasked = {index: name for index, name in enumerate(header[:width]) if index not in wanted.values()}
    sheet = Sheet(str(document), separator, [], {name: set() for name in unasked.values()}, given)
    previous, corner = header_line, ""
    for line, cells in records(document, separator):
        if line <= header_line:
            corner = _title(cells[0]) if cells else ""
            continue
        first, previous = previous + 1, line
        if not any(cells) or (_title(cells[0]) == corner and _as_header(cells) == header):
            continue
        if any(cells[width:]):
            findings.errors.append(
                f"{document}, line {first}: more cells than the header has. "
                f"Put quotes around any cell that holds {separator!r}."
            )
        elif line > first and any(cell.count(separator) >= len(columns) for cell in cells):
            findings.errors.append(
                f"{document}, line {first}: a quote swallows the rows that follow. Close it."
            )
        else:
            cells += [""] * (width - len(cells))
            sheet.rows.append(Row(first, {column: cells[index] for column, index in wanted.items()}))
            for index, name in unasked.items():
                if cells[index]:
                    sheet.others[name].add(cells[index])
    return sheet
