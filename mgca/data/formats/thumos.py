"""THUMOS'14's text files, and MultiTHUMOS's.

A file such as `HighJump_test.txt` holds one class's `video start end`. A run of detections holds
`video start end class_index score`.
"""

from collections.abc import Iterator

from mgca.data.documents import Document
from mgca.data.entries import Entry, Listing
from mgca.data.formats.reading import Reading
from mgca.data.names import ROLES, without_suffix
from mgca.data.sheet import SEPARATORS, Row, Sheet, is_time
from mgca.errors import InputError

NAME = "THUMOS'14's text"
_COLUMNS = ("video", "start", "end", "label", "score")
_TITLE_WITHIN = 10  # lines


def _rows(text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    """From the first that holds a number: those above are a title."""
    has_begun = False
    for number, line in enumerate(text.split("\n"), 1):
        parts = line.split() if separator == " " else line.split(separator)
        cells = [cell for part in parts if (cell := part.strip().strip('"'))]
        has_begun = has_begun or number > _TITLE_WITHIN or (len(cells) < 6 and any(map(is_time, cells[1:3])))
        if cells and has_begun:
            yield number, cells


def _layout(document: Document) -> tuple[str, int] | None:
    """The separator, and the number of columns."""
    if document.path.suffix.lower() != ".txt" or not document.is_table:
        return None
    for separator in f" {SEPARATORS}":
        rows = [cells for _, cells in _rows(document.text[:4096], separator)]
        for width in (3, 5):
            if (
                sum(len(cells) == width and all(map(is_time, cells[1:])) for cells in rows) * 2
                >= len(rows)
                > 0
            ):
                return separator, width
    return None


def recognizes(document: Document) -> bool:
    return _layout(document) is not None


def holds_detections(document: Document) -> bool:
    return (_layout(document) or ("", 0))[1] == 5


def read(document: Document, reading: Reading) -> None:
    separator, width = _layout(document) or ("", 0)
    is_run, columns = width == 5, _COLUMNS[:width]
    reading.take_scores(document, is_run)
    label, _, subset = document.path.stem.rpartition("_")
    if is_run or not label or subset.casefold() not in ROLES:
        label, subset = document.path.stem, ""
    sheet = Sheet(str(document), separator, [])
    for line, cells in _rows(document.text, separator):
        if len(cells) == width:
            sheet.rows.append(Row(line, dict(zip(columns, cells, strict=True))))
        else:
            reading.findings.errors.append(f"{document}, line {line}: write {' '.join(columns)}.")
    for row in sheet.rows:
        video, place = without_suffix(row.cells["video"]), sheet.place(row)
        try:
            reading.list_video(video, Listing(place, subset.casefold() or None))
            times = sheet.seconds(row, "start"), sheet.seconds(row, "end")
            own = (f"{sheet.number(row, 'label'):g}", sheet.number(row, "score")) if is_run else (label, 1.0)
            reading.truth.entries.append(Entry(place, video, own[0], *times, own[1]))
        except InputError as error:
            reading.truth.blame(video, error, reading.findings)
