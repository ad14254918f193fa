"""Reads Charades' CSV, which has a row for each video, with `actions` written as `code start end;...`."""

import math
import re

from mgca.data.documents import Document
from mgca.data.formats.reading import Reading, each_document
from mgca.data.formats.table import parse_listing
from mgca.data.ground_truth import SUBSET_NAMES
from mgca.data.sheet import Row, Sheet, has_columns, parse_number, read_sheet

NAME = "Charades' CSV"
_ACTION = re.compile(r"(\S+)\s+(\d{1,9}(?:[.,]\d+)?)\s+(\d{1,9}(?:[.,]\d+)?)")


def recognizes(document: Document) -> bool:
    return has_columns(document, "id", "actions")


def _add_action(sheet: Sheet, row: Row, action: str, duration: float, reading: Reading) -> None:
    """Add an action, clipped to its video. In the published files, many run past the video's end."""
    match = _ACTION.fullmatch(action)
    if not match:
        raise sheet.error(row, f"the action {action!r} is not a code, a start and an end. Write all three.")
    start, end = parse_number(match[2]), parse_number(match[3])
    if end < start or start >= duration:
        reading.leave_out("segments that are reversed, or start after their video", sheet.place(row))
        return
    if end > duration:
        reading.leave_out("the parts of segments that pass their video's end", sheet.place(row))
    reading.add(sheet.place(row), sheet.text(row, "id"), match[1], start, min(end, duration))


@each_document
def read(document: Document, reading: Reading) -> None:
    sheet = read_sheet(document, ["id", "actions"], reading.findings, ["duration"], {"duration": "length"})
    subset = document.path.stem.rpartition("_")[2].casefold()  # as in Charades_v1_train.csv
    for row in sheet.rows:
        with reading.findings.collecting():
            listing = parse_listing(sheet, row, subset if subset in SUBSET_NAMES else None)
            actions = [action.strip() for action in row.cells["actions"].split(";") if action.strip()]
            for action in actions:
                _add_action(sheet, row, action, listing.duration or math.inf, reading)
            if not actions or sheet.text(row, "id") in reading.truth.videos:
                reading.list_video(sheet.text(row, "id"), listing)
