"""Charades' CSV: a row for each video, whose `actions` are `code start end;...`."""

import re

from mgca.data.documents import Document
from mgca.data.formats.reading import Reading
from mgca.data.formats.table import listing_of
from mgca.data.names import ROLES
from mgca.data.sheet import Row, Sheet, has_columns, read_sheet

NAME = "Charades' CSV"
_ACTION = re.compile(r"(\S+)\s+(\d{1,9}(?:[.,]\d+)?)\s+(\d{1,9}(?:[.,]\d+)?)")


def recognizes(document: Document) -> bool:
    return has_columns(document, "id", "actions")


def _add(sheet: Sheet, row: Row, action: str, duration: float, reading: Reading) -> None:
    """Its ends often pass the video's."""
    if not (match := _ACTION.fullmatch(action)):
        raise sheet.error(row, f"the action {action!r} is not a code, a start and an end. Write all three.")
    start, end = (float(time.replace(",", ".")) for time in match.groups()[1:])
    if end < start or start >= duration:
        reading.leave_out("segments that are reversed, or start after their video", sheet.place(row))
        return
    if end > duration:
        reading.leave_out("the parts of segments that pass their video's end", sheet.place(row))
    reading.add(sheet.place(row), sheet.text(row, "id"), match[1], start, min(end, duration))


def read(document: Document, reading: Reading) -> None:
    sheet = read_sheet(document, ["id", "actions"], reading.findings, ["duration"], {"duration": "length"})
    subset = document.path.stem.rpartition("_")[2].casefold()  # as in Charades_v1_train.csv
    for row in sheet.rows:
        with reading.findings.collecting():
            listing = listing_of(sheet, row, subset if subset in ROLES else None)
            actions = [one.strip() for one in row.cells["actions"].split(";") if one.strip()]
            for action in actions:
                _add(sheet, row, action, listing.duration or float("inf"), reading)
            if not actions or sheet.text(row, "id") in reading.truth.videos:
                reading.list_video(sheet.text(row, "id"), listing)
