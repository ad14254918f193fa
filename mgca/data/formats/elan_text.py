"""ELAN's tab-delimited text, with a row for each annotation or a column for each tier.

Begin, end and perhaps duration each fill as many columns as there are ways of writing a time.
"""

import math
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from urllib.parse import unquote

from mgca.data.documents import Document
from mgca.data.formats.elan import Annotation, add_annotations
from mgca.data.formats.reading import Reading
from mgca.data.sheet import SEPARATORS, Row, Sheet, first_records, is_time, records
from mgca.errors import InputError

NAME = "ELAN's text"
_TITLE = re.compile(r"(?i).+ - (hh:mm:ss\.ms|ss\.msec|msec|PAL.*|NTSC.*)")  # its start is translated
_TIMECODE = re.compile(r"\d+:\d\d:\d\d:\d\d")
_MEDIA = re.compile(r"#(.+) -- offset: (-?\d+)")
_AGAIN = "Export it with begin, end and duration as hh:mm:ss.ms, or give the .eaf file"


@dataclass(frozen=True)
class _Layout:
    separator: str
    line: int  # the first of the annotations
    start: int  # columns
    end: int
    value: int
    unit: float | None = None  # seconds; unknown without a header
    tiers: Mapping[int, str] | None = None  # if each has a column, in place of `value`
    is_doubtful: bool = False  # it might as well be a table of videos that lacks its header


def _by_header(separator: str, line: int, cells: list[str]) -> _Layout | None:
    """In English the titles say which is which. In other languages their order does."""
    ways = {at: match[1].lower() for at, cell in enumerate(cells) if (match := _TITLE.fullmatch(cell))}
    titles = [cell.casefold() for cell in cells]
    times = sorted((at for at in ways if titles[at][:3] != "dur"), key=lambda at: titles[at][:5] != "begin")
    ends = [at for at in times[1:] if ways[at] == ways[times[0]]]
    if not ends or "tier" in titles:
        return None
    tiers = {at: cell for at, cell in enumerate(cells) if at not in ways}
    return _Layout(separator, line + 1, times[0], ends[0], 0, 1e-3 if ways[ends[0]] == "msec" else 1, tiers)


def _value(cell: str) -> float:
    """Enough to compare columns. Not a number if it is no time."""
    parts = cell.replace(",", ".").split(":") if is_time(cell) else ["nan"]
    return sum(float(part) * 60**place for place, part in enumerate(reversed(parts)))


def _columns_of(cells: list[str]) -> tuple[int, int, int] | None:
    """With no header, a row is ELAN's by a duration, a time written twice, or an empty participant."""
    values = [*map(_value, cells), *[math.nan] * 16]
    for start in range(3):  # after the tier and the participant, if they are there
        end, begin = start + 1, values[start]
        while end < min(len(cells), start + 4) and (
            _TIMECODE.fullmatch(cells[end]) or any(abs(values[end] / n - begin) < 1e-4 for n in (1, 1000))
        ):
            end += 1
        step = end - start
        if math.isnan(begin + values[end]) or cells[start].count(":") != cells[end].count(":"):
            continue
        if abs(values[end] - begin - values[end + step]) < 2e-3 and end + 2 * step <= len(cells):
            return start, end, end + 2 * step
        if step > 1 or (start == 2 and not cells[1]):
            return start, end, end + step
    return None


def _by_cells(separator: str, rows: list[tuple[int, list[str]]]) -> _Layout | None:
    timed = [(line, cells) for line, cells in rows if sum(map(is_time, cells)) > 1]
    if not (found := Counter(filter(None, (_columns_of(cells) for _, cells in timed)))):
        return None
    [(columns, count)] = found.most_common(1)
    above = [cells for line, cells in rows if line < timed[0][0] and sum(map(bool, cells)) > 3]
    if count < len(timed) / 2 or any(cells[0].casefold() != "tier" for cells in above):
        return None
    start, end, value = columns
    has_only_duration = end - start == 1 and start > 0 and all(cells[1] for _, cells in timed)
    is_as_exported = separator == "\t" and any(len(cells) > value for _, cells in timed)
    return _Layout(separator, timed[0][0], *columns, is_doubtful=has_only_duration and not is_as_exported)


def _layout(document: Document) -> _Layout | None:
    for separator in SEPARATORS:
        rows = [(line, cells) for line, cells in first_records(document, separator) if any(cells)]
        layouts = (_by_header(separator, line, cells) for line, cells in rows)
        if layout := next(filter(None, layouts), None) or _by_cells(separator, rows):
            return layout
    return None


def recognizes(document: Document) -> bool:
    return document.is_table and _layout(document) is not None


def _rows(document: Document, layout: _Layout) -> Iterator[tuple[int, str, list[str]]]:
    """Each with its video: as a comment above names it, or else after its .eaf file, or after this file."""
    linked, named = "", document.path.with_suffix("").as_posix()
    is_first = True  # of the linked files in a run of comments
    width = 1 + max(layout.start, layout.end, layout.value, *layout.tiers or ())
    for line, cells in records(document, layout.separator):
        filled = [cell for cell in cells if cell]
        if swallowed := [cell for cell in filled if "\n" in cell and cell.count(layout.separator) > 1]:
            first = line - swallowed[0].count("\n")
            raise InputError(f"{document}, line {first}: a quote swallows the rows that follow. Close it.")
        files = [cell.removeprefix("#")[:-4] for cell in filled if cell.lower().endswith(".eaf")]
        if filled and (media := _MEDIA.fullmatch(filled[0])):
            if is_first and int(media[2]):
                raise InputError(
                    f"{document}, line {line}: the times may lack this offset. Give the .eaf file."
                )
            linked, is_first = unquote(media[1]) if is_first else linked, False
        elif len(filled) == len(files) == 1:
            linked, named, is_first = "", files[0], True
        elif filled and line >= layout.line and not any(map(_TITLE.fullmatch, filled)):
            is_first = True
            yield line, linked or (files[-1] if files else named), cells + [""] * (width - len(cells))


def _unit(sheet: Sheet) -> float:
    """ELAN writes seconds with a point, which a spreadsheet drops from whole ones."""
    if not all(cell.isdecimal() for row in sheet.rows for cell in row.cells.values()):
        return 1
    if all(float(row.cells["end"]) - float(row.cells["start"]) < 100 for row in sheet.rows):
        raise InputError(f"{sheet.name}: its times could be seconds or milliseconds. {_AGAIN}.")
    return 1e-3


def read(document: Document, reading: Reading) -> None:
    layout = _layout(document)
    assert layout is not None
    if layout.is_doubtful:
        raise InputError(
            f"{document} has no header, so its first column could hold videos or ELAN's tiers. Give it the "
            "header video,label,start,end in its own order, or give the .eaf file."
        )
    rows, found = list(_rows(document, layout)), []
    times = [Row(line, {"start": cells[layout.start], "end": cells[layout.end]}) for line, _, cells in rows]
    sheet = Sheet(str(document), layout.separator, times)
    if times and _TIMECODE.fullmatch(times[0].cells["start"]):
        raise sheet.error(times[0], f"the times are timecodes. {_AGAIN}.")
    unit = layout.unit or _unit(sheet)
    for row, (_, video, cells) in zip(times, rows, strict=True):
        values = [(cells[0] if layout.start else "default", cells[layout.value])]
        if layout.tiers is not None:
            pairs = [(tier, cells[at]) for at, tier in layout.tiers.items()]
            values = [(tier, value) for tier, value in pairs if value and not value.lower().endswith(".eaf")]
        with reading.findings.collecting():
            place, span = sheet.place(row), [unit * sheet.seconds(row, column) for column in row.cells]
            for tier, value in values or [("default", "")]:
                if reading.takes_tier(tier):
                    found.append(Annotation(place, reading.video_at(video), tier, value, *span))
                else:
                    reading.leave_out(f"the tier {tier}, which --tiers does not name", place)
    add_annotations(found, reading)
