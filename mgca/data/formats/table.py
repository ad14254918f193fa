"""Reads and writes our own table, `video,label,start,end`, and reads any other by the user's --columns."""

import csv
import io
from collections import defaultdict

from mgca.data.documents import Document
from mgca.data.formats.reading import Reading, each_document
from mgca.data.ground_truth import SUBSET_NAMES, Entry, Listing, Truth
from mgca.data.sheet import Row, Sheet, escape_formula, has_columns, read_sheet
from mgca.errors import InputError

NAME = "a table"
COLUMNS = ("video", "label", "start", "end")
VIDEO_COLUMNS = ("subset", "duration", "fps")
OPTIONAL_COLUMNS = (*VIDEO_COLUMNS, "label_id", "score")


def recognizes(document: Document) -> bool:
    return has_columns(document, *COLUMNS)


def _parse_frame(sheet: Sheet, row: Row, column: str) -> float:
    frame = sheet.number(row, column)
    if not frame.is_integer():
        raise sheet.error(row, f"{frame:g} is not a frame number. Leave out --fps if the times are seconds.")
    return frame


def _parse_entry(sheet: Sheet, row: Row, video: str, is_scored: bool, fps: float | None) -> Entry:
    label = sheet.text(row, "label")
    if fps:
        start, end = _parse_frame(sheet, row, "start") / fps, _parse_frame(sheet, row, "end") / fps
    else:
        start, end = sheet.seconds(row, "start"), sheet.seconds(row, "end")
    score = sheet.number(row, "score") if is_scored else 1.0
    return Entry(sheet.place(row), video, label, start, end, score, row.cells.get("label_id") or None)


def parse_listing(sheet: Sheet, row: Row, subset: str | None = None) -> Listing:
    duration = sheet.seconds(row, "duration") if row.cells.get("duration") else None
    fps = sheet.number(row, "fps") if row.cells.get("fps") else None
    if any(value is not None and value <= 0 for value in (duration, fps)):
        raise sheet.error(row, "duration and fps must be above 0. Correct the cell, or leave it empty.")
    return Listing(sheet.place(row), subset, duration, fps)


def _open_sheet(document: Document, reading: Reading) -> Sheet:
    titles, findings = reading.options.columns, reading.findings
    if reading.expects_scores:
        return read_sheet(document, [*COLUMNS, "score"], findings)
    optional = [name for name in OPTIONAL_COLUMNS if reading.expects_scores is None or name != "score"]
    if titles:  # Another program's `duration` may be the segment's, and its `score` may be a grade.
        optional = ["subset"]
    sheet = read_sheet(document, list(dict.fromkeys([*COLUMNS, *titles])), findings, optional, titles)
    for name, values in sheet.unused_columns.items():
        holds_subsets = values and all(value.casefold() in SUBSET_NAMES for value in values)
        if holds_subsets and "subset" not in sheet.rows[0].cells:
            fix = f"Add subset={name} to --columns" if titles else "Name it subset"
            findings.errors.append(f"{document}: the column {name!r} holds subsets. {fix}.")
    return sheet


def _list_video(sheet: Sheet, row: Row, reading: Reading) -> str | None:
    """List the row's video, and return its name if it has one."""
    video = None
    # The name and the subset decide what is scored, so a fault in them concerns the whole file.
    with reading.findings.collecting():
        video = sheet.text(row, "video")
        reading.list_video(video, Listing(sheet.place(row), row.cells.get("subset", "").casefold() or None))
    if video and (row.cells.get("duration") or row.cells.get("fps")):
        try:
            reading.list_video(video, parse_listing(sheet, row))
        except InputError as error:
            reading.truth.add_error(video, error, reading.findings)
    return video


@each_document
def read(document: Document, reading: Reading) -> None:
    sheet = _open_sheet(document, reading)
    fps = reading.options.fps if reading.options.columns else None
    reading.uses_fps = bool(fps)
    scores = [row.cells.get("score") for row in sheet.rows if row.cells["label"]]
    reading.set_scored(document, reading.expects_scores or (bool(scores) and all(scores)))
    video, previous = None, None
    for row in sheet.rows:
        cells = row.cells
        video_cells = cells["video"], cells.get("subset"), cells.get("duration"), cells.get("fps")
        if video_cells != previous or not video:  # Consecutive rows of one video list it only once.
            video, previous = _list_video(sheet, row, reading), video_cells
        if video and (cells["label"] or cells["start"] or cells["end"]):
            try:
                reading.truth.entries.append(_parse_entry(sheet, row, video, reading.is_scored, fps))
            except InputError as error:
                reading.truth.add_error(video, error, reading.findings)


def _format_cell(value: object) -> str:
    if isinstance(value, str):
        return escape_formula(value)
    return "" if value is None else f"{value:.12g}"


def to_csv(truth: Truth, is_scored: bool) -> str:
    """Return the segments as our table, with only the optional columns that hold a value."""
    entries = defaultdict(list)
    for entry in truth.entries:
        entries[entry.video].append(entry)
    listings = truth.videos.values()
    video_columns = [name for name in VIDEO_COLUMNS if any(getattr(listing, name) for listing in listings)]
    entry_columns = ["label_id"] if any(entry.label_id for entry in truth.entries) else []
    if is_scored:
        entry_columns = ["score"]

    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow([*COLUMNS, *entry_columns, *video_columns])
    # Detections keep their order, because it settles ties between scores.
    for video in truth.videos if is_scored else sorted(truth.videos):
        name = _format_cell(video)
        video_cells = [_format_cell(getattr(truth.videos[video], column)) for column in video_columns]
        if video in truth.empty:
            writer.writerow([name, "", "", "", *[""] * len(entry_columns), *video_cells])
        for entry in entries[video]:
            values = [entry.label, round(entry.start, 6), round(entry.end, 6)]
            values += [getattr(entry, column) for column in entry_columns]
            writer.writerow([name, *map(_format_cell, values), *video_cells])
    return text.getvalue()
