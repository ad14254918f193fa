"""Reads ELAN's tab-delimited text, which has a row for each annotation or a column for each tier.

The header is optional. Begin, end and perhaps duration each take one column for every time format that
the user ticked in ELAN, so the columns have to be worked out from the content.
"""

import math
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from urllib.parse import unquote

from mgca.data.documents import Document
from mgca.data.formats.elan import Annotation, add_annotations
from mgca.data.formats.reading import Reading, each_document
from mgca.data.sheet import SEPARATORS, Row, Sheet, first_records, is_time, parse_time, records
from mgca.errors import InputError

NAME = "ELAN's text"
# A time column's title, such as `Begin Time - msec`. ELAN translates the part before the dash.
_TIME_TITLE = re.compile(r"(?i).+ - (hh:mm:ss\.ms|ss\.msec|msec|PAL.*|NTSC.*)")
_TIMECODE = re.compile(r"\d+:\d\d:\d\d:\d\d")
_MEDIA_COMMENT = re.compile(r"#(.+) -- offset: (-?\d+)")
_EXPORT_AGAIN = "Export it with begin, end and duration as hh:mm:ss.ms, or give the .eaf file."


@dataclass(frozen=True)
class _Layout:
    separator: str
    first_line: int
    start: int  # This and the next two are column indexes.
    end: int
    value: int
    unit: float | None = None  # in seconds; only a header states it
    tiers: Mapping[int, str] | None = None  # each tier's column, which replaces `value`
    is_ambiguous: bool = False  # It could also be our own table without its header.


def _layout_from_header(separator: str, line: int, cells: list[str]) -> _Layout | None:
    """Find begin and end by their English titles, or else by their order."""
    titles = [cell.casefold() for cell in cells]
    matches = [_TIME_TITLE.fullmatch(title) for title in titles]
    formats = {index: match[1] for index, match in enumerate(matches) if match}
    times = [index for index in formats if not titles[index].startswith("dur")]
    times.sort(key=lambda index: not titles[index].startswith("begin"))
    ends = [index for index in times[1:] if formats[index] == formats[times[0]]]
    if not ends or "tier" in titles:
        return None
    unit = 1e-3 if formats[ends[0]] == "msec" else 1
    tiers = {index: cell for index, cell in enumerate(cells) if index not in formats}
    return _Layout(separator, line + 1, times[0], ends[0], 0, unit, tiers)


def _is_same_time(cell: str, seconds: float) -> bool:
    """Return whether the cell repeats a time in another format: seconds, milliseconds or a timecode."""
    is_equal = any(abs(parse_time(cell) / scale - seconds) < 1e-4 for scale in (1, 1000))
    return is_equal or bool(_TIMECODE.fullmatch(cell))


def _guess_columns(cells: list[str]) -> tuple[int, int, int] | None:
    """Return the columns of begin, end and value, if the row looks like ELAN's.

    The signs of that are a duration, a time that is written in several formats, or an empty participant.
    """
    times = [*map(parse_time, cells), *[math.nan] * 16]  # The padding keeps every index below in range.
    for start in range(3):  # A tier and a participant may come first.
        end = start + 1
        while end < min(len(cells), start + 4) and _is_same_time(cells[end], times[start]):
            end += 1
        format_count = end - start
        length = times[end] - times[start]
        if math.isnan(length) or cells[start].count(":") != cells[end].count(":"):
            continue
        after_end = end + format_count
        if abs(length - times[after_end]) < 2e-3 and after_end + format_count <= len(cells):
            return start, end, after_end + format_count
        if format_count > 1 or (start == 2 and not cells[1]):
            return start, end, after_end
    return None


def _layout_from_rows(separator: str, rows: list[tuple[int, list[str]]]) -> _Layout | None:
    """Take the columns on which at least half of the rows with times agree."""
    timed = {line: cells for line, cells in rows if sum(map(is_time, cells)) > 1}
    votes = Counter(filter(None, map(_guess_columns, timed.values())))
    if not votes:
        return None
    [((start, end, value), count)] = votes.most_common(1)
    first_line = min(timed)
    headers = [cells for line, cells in rows if line < first_line and sum(map(bool, cells)) > 3]
    if count < len(timed) / 2 or any(cells[0].casefold() != "tier" for cells in headers):
        return None
    only_sign_is_duration = end - start == 1 and start > 0 and all(cells[1] for cells in timed.values())
    is_as_exported = separator == "\t" and any(len(cells) > value for cells in timed.values())
    is_ambiguous = only_sign_is_duration and not is_as_exported
    return _Layout(separator, first_line, start, end, value, is_ambiguous=is_ambiguous)


def _detect_layout(document: Document) -> _Layout | None:
    for separator in SEPARATORS:
        rows = [(line, cells) for line, cells in first_records(document, separator) if any(cells)]
        for line, cells in rows:
            if layout := _layout_from_header(separator, line, cells):
                return layout
        if layout := _layout_from_rows(separator, rows):
            return layout
    return None


def recognizes(document: Document) -> bool:
    return document.is_table and _detect_layout(document) is not None


def _annotation_rows(document: Document, layout: _Layout) -> Iterator[tuple[int, str, list[str]]]:
    """Yield each annotation's line, video and cells.

    The video is the first one that the comments above name. Otherwise it is named after the row's .eaf
    file, the last .eaf file named above, or this document.
    """
    linked_video, default_video = "", document.path.with_suffix("").as_posix()
    after_media_comment = False
    width = 1 + max(layout.start, layout.end, layout.value, *layout.tiers or ())
    for line, cells in records(document, layout.separator):
        filled = [cell for cell in cells if cell]
        if not filled:
            continue
        for cell in filled:
            if "\n" in cell and cell.count(layout.separator) > 1:
                first = line - cell.count("\n")
                raise InputError(
                    f"{document}, line {first}: a quote swallows the rows that follow. Close it."
                )
        eaf_names = [cell.removeprefix("#")[:-4] for cell in filled if cell.lower().endswith(".eaf")]
        media = _MEDIA_COMMENT.fullmatch(filled[0])
        if media and not after_media_comment:
            if int(media[2]):
                raise InputError(
                    f"{document}, line {line}: the times may lack this offset. Give the .eaf file."
                )
            linked_video, after_media_comment = unquote(media[1]), True
        elif media:
            continue
        elif len(filled) == len(eaf_names) == 1:
            linked_video, default_video, after_media_comment = "", eaf_names[0], False
        elif line >= layout.first_line and not any(map(_TIME_TITLE.fullmatch, filled)):
            after_media_comment = False
            video = linked_video or (eaf_names[-1] if eaf_names else default_video)
            yield line, video, cells + [""] * (width - len(cells))


def _guess_unit(sheet: Sheet) -> float:
    """Tell seconds from milliseconds. ELAN writes seconds with a point, but a spreadsheet may drop `.0`."""
    if not all(cell.isdecimal() for row in sheet.rows for cell in row.cells.values()):
        return 1
    if all(float(row.cells["end"]) - float(row.cells["start"]) < 100 for row in sheet.rows):
        raise InputError(f"{sheet.name}: its times could be seconds or milliseconds. {_EXPORT_AGAIN}")
    return 1e-3


def _tiers_and_values(cells: list[str], layout: _Layout) -> list[tuple[str, str]]:
    if layout.tiers is None:
        return [(cells[0] if layout.start else "default", cells[layout.value])]
    pairs = [(tier, cells[index]) for index, tier in layout.tiers.items() if cells[index]]
    return [(tier, value) for tier, value in pairs if not value.lower().endswith(".eaf")] or [("default", "")]


@each_document
def read(document: Document, reading: Reading) -> None:
    layout = _detect_layout(document)
    assert layout is not None
    if layout.is_ambiguous:
        raise InputError(
            f"{document} has no header, so its first column could hold videos or ELAN's tiers. Give it the "
            "header video,label,start,end in its own order, or give the .eaf file."
        )
    rows = list(_annotation_rows(document, layout))
    times = [Row(line, {"start": cells[layout.start], "end": cells[layout.end]}) for line, _, cells in rows]
    sheet = Sheet(str(document), layout.separator, times)
    if times and _TIMECODE.fullmatch(times[0].cells["start"]):
        raise sheet.error(times[0], f"the times are timecodes. {_EXPORT_AGAIN}")
    unit = layout.unit or _guess_unit(sheet)
    annotations = []
    for row, (_, path, cells) in zip(times, rows, strict=True):
        place, video = sheet.place(row), reading.register_path(path)
        with reading.findings.collecting():
            start, end = unit * sheet.seconds(row, "start"), unit * sheet.seconds(row, "end")
            for tier, value in _tiers_and_values(cells, layout):
                if reading.selects_tier(tier):
                    annotations.append(Annotation(place, video, tier, value, start, end))
                else:
                    reading.leave_out(f"the tier {tier}, which --tiers does not name", place)
    add_annotations(annotations, reading)
