"""Our own table, `video,label,start,end`, and any other whose columns the user names."""

import csv
import io
from collections import defaultdict

from mgca.data.documents import Document
from mgca.data.entries import Entry, Listing, Truth
from mgca.data.formats.reading import Reading
from mgca.data.names import ROLES
from mgca.data.sheet import Row, Sheet, has_columns, read_sheet, spreadsheet_text
from mgca.errors import InputError

NAME = "a table"
COLUMNS = ("video", "label", "start", "end")
OPTIONAL = ("subset", "duration", "fps", "label_id", "score")


def recognizes(document: Document) -> bool:
    return has_columns(document, *COLUMNS)


def _frames(sheet: Sheet, row: Row, column: str) -> float:
    if not (frame := sheet.number(row, column)).is_integer():
        raise sheet.error(row, f"{frame:g} is no frame. Leave out --fps where times are seconds.")
    return frame


def _entry(sheet: Sheet, row: Row, video: str, is_scored: bool, fps: float | None) -> Entry:
    label = sheet.text(row, "label")
    if fps:
        start, end = _frames(sheet, row, "start") / fps, _frames(sheet, row, "end") / fps
    else:
        start, end = sheet.seconds(row, "start"), sheet.seconds(row, "end")
    score = sheet.number(row, "score") if is_scored else 1.0
    return Entry(sheet.place(row), video, label, start, end, score, row.cells.get("label_id") or None)


def listing_of(sheet: Sheet, row: Row, subset: str | None = None) -> Listing:
    duration = sheet.seconds(row, "duration") if row.cells.get("duration") else None
    fps = sheet.number(row, "fps") if row.cells.get("fps") else None
    if any(value is not None and value <= 0 for value in (duration, fps)):
        raise sheet.error(row, "duration and fps must be above 0. Correct the cell, or leave it empty.")
    return Listing(sheet.place(row), subset, duration, fps)


def _are_subsets(cells: set[str]) -> bool:
    return bool(cells) and all(cell.casefold() in ROLES for cell in cells)


def _sheet(document: Document, reading: Reading) -> Sheet:
    titles, findings = reading.options.columns, reading.findings
    if reading.scores:
        return read_sheet(document, [*COLUMNS, "score"], findings)
    optional = [name for name in OPTIONAL if reading.scores is None or name != "score"]
    if titles:  # another program's `duration` may well be the segment's, and its `score` a grade
        optional = [] if "subset" in titles else ["subset"]
    sheet = read_sheet(document, list(dict.fromkeys([*COLUMNS, *titles])), findings, optional, titles)
    names = [name for name, cells in sheet.others.items() if _are_subsets(cells)]
    if names and "subset" not in sheet.rows[0].cells:
        fix = f"Add subset={names[0]} to --columns" if titles else "Name it subset"
        findings.errors.append(f"{document}: the column {names[0]!r} holds subsets. {fix}.")
    return sheet


def _list_video(sheet: Sheet, row: Row, reading: Reading) -> str | None:
    """A fault in its name or subset is not this video's alone, since those decide what is scored."""
    video = None
    with reading.findings.collecting():
        video = sheet.text(row, "video")
        reading.list_video(video, Listing(sheet.place(row), row.cells.get("subset", "").casefold() or None))
    if video and (row.cells.get("duration") or row.cells.get("fps")):
        try:
            reading.list_video(video, listing_of(sheet, row))
        except InputError as error:
            reading.truth.blame(video, error, reading.findings)
    return video


def read(document: Document, reading: Reading) -> None:
    sheet = _sheet(document, reading)
    fps = reading.options.fps if reading.options.columns else None
    reading.uses_fps = bool(fps)
    labelled = [row for row in sheet.rows if row.cells["label"]]
    reading.take_scores(
        document, reading.scores or (bool(labelled) and all(row.cells.get("score") for row in labelled))
    )
    previous = None
    for row in sheet.rows:
        cells = row.cells
        said = cells["video"], cells.get("subset"), cells.get("duration"), cells.get("fps")
        if said != previous:
            previous, video = said, _list_video(sheet, row, reading)
        if not video:
            previous = None  # so that each such row is named
        elif cells["label"] or cells["start"] or cells["end"]:  # else a video with no instance
            try:
                reading.truth.entries.append(_entry(sheet, row, video, reading.is_scored, fps))
            except InputError as error:
                reading.truth.blame(video, error, reading.findings)


def _cell(value: object) -> str:
    if isinstance(value, str):
        return spreadsheet_text(value)
    return "" if value is None else f"{value:.12g}"


def as_table(truth: Truth, is_scored: bool) -> str:
    """With only those of the optional columns that hold anything."""
    own = defaultdict(list)
    for entry in truth.entries:
        own[entry.video].append(entry)
    listings = truth.videos.values()
    of_video = [name for name in ("subset", "duration", "fps") if any(getattr(one, name) for one in listings)]
    of_entry = ["score"] if is_scored else ["label_id"] * any(one.label_id for one in truth.entries)
    writer = csv.writer(text := io.StringIO(), lineterminator="\n")
    writer.writerow([*COLUMNS, *of_entry, *of_video])
    for video in truth.videos if is_scored else sorted(truth.videos):  # order settles ties between scores
        listing = truth.videos[video]
        name, facts = _cell(video), [_cell(getattr(listing, fact)) for fact in of_video]
        if video in truth.empty:
            writer.writerow([name, "", "", "", *[""] * len(of_entry), *facts])
        for one in own[video]:
            cells = one.label, round(one.start, 6), round(one.end, 6), *(getattr(one, n) for n in of_entry)
            writer.writerow([name, *map(_cell, cells), *facts])
    return text.getvalue()
