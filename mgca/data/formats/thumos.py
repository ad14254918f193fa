"""Reads the text files of THUMOS'14 and MultiTHUMOS.

A file such as `HighJump_test.txt` holds one class's `video start end`. A file of detections holds
`video start end class_index score`.
"""

from collections.abc import Iterator

from mgca.data.documents import Document
from mgca.data.formats.reading import Reading, each_document
from mgca.data.ground_truth import SUBSET_NAMES, Entry, Listing
from mgca.data.sheet import SEPARATORS, Row, Sheet, is_time
from mgca.data.video_files import without_suffix
from mgca.errors import InputError

NAME = "THUMOS'14's text"
_TRUTH_COLUMNS = ("video", "start", "end")
_DETECTION_COLUMNS = (*_TRUTH_COLUMNS, "label", "score")
_MAX_TITLE_LINES = 10


def _split_rows(text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    """Yield each line's number and cells. Lines above the first that holds a time are a title."""
    in_body = False
    for number, line in enumerate(text.split("\n"), 1):
        parts = line.split() if separator == " " else line.split(separator)
        cells = list(filter(None, (part.strip().strip('"') for part in parts)))
        in_body = in_body or number > _MAX_TITLE_LINES or (len(cells) < 6 and any(map(is_time, cells[1:3])))
        if cells and in_body:
            yield number, cells


def _detect_layout(document: Document) -> tuple[str, tuple[str, ...]]:
    """Return the separator and the columns that fit at least half of the first rows, or no columns."""
    if document.path.suffix.lower() == ".txt" and document.is_table:
        for separator in f" {SEPARATORS}":
            rows = [cells for _, cells in _split_rows(document.text[:4096], separator)]
            for columns in (_TRUTH_COLUMNS, _DETECTION_COLUMNS):
                fitting = sum(len(cells) == len(columns) and all(map(is_time, cells[1:])) for cells in rows)
                if rows and fitting >= len(rows) / 2:
                    return separator, columns
    return "", ()


def recognizes(document: Document) -> bool:
    return bool(_detect_layout(document)[1])


def holds_detections(document: Document) -> bool:
    return _detect_layout(document)[1] == _DETECTION_COLUMNS


@each_document
def read(document: Document, reading: Reading) -> None:
    separator, columns = _detect_layout(document)
    reading.set_scored(document, columns == _DETECTION_COLUMNS)
    label, _, subset = document.path.stem.rpartition("_")
    if reading.is_scored or not label or subset.casefold() not in SUBSET_NAMES:
        label, subset = document.path.stem, ""
    sheet = Sheet(str(document), separator, [])
    for line, cells in _split_rows(document.text, separator):
        if len(cells) == len(columns):
            sheet.rows.append(Row(line, dict(zip(columns, cells, strict=True))))
        else:
            reading.findings.errors.append(f"{document}, line {line}: write {' '.join(columns)}.")
    for row in sheet.rows:
        video, place = without_suffix(row.cells["video"]), sheet.place(row)
        try:
            reading.list_video(video, Listing(place, subset.casefold() or None))
            entry = Entry(place, video, label, sheet.seconds(row, "start"), sheet.seconds(row, "end"))
            if reading.is_scored:
                entry.label, entry.score = f"{sheet.number(row, 'label'):g}", sheet.number(row, "score")
            reading.truth.entries.append(entry)
        except InputError as error:
            reading.truth.add_error(video, error, reading.findings)
