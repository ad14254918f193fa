"""Our own table, `video,label,start,end`, and any other whose columns the user names."""

import csv
import io
from collections import defaultdict

from mgca.data.documents import Document
from mgca.data.entries import Entry, Listing, Truth
from mgca.data.formats.reading import Reading
from mgca.data.names import ROLES
from mgca.data.sheet import Row, Sheet, has_columns, read_sheet, spreadsheet_text

NAME = "a table"
COLUMNS = ("video", "label", "start", "end")
OPTIONAL = ("subset", "duration", "fps", "label_id", "score")


def recognizes(document: Document) -> bool:
    return has_columns(document, *COLUMNS)


def _time(sheet: Sheet, row: Row, column: str, fps: float | None) -> float:
    if fps is None:
        return sheet.seconds(row, column)
    if not (frame := sheet.number(row, column)).is_integer():
        raise sheet.error(row, f"{column} is {frame:g}, which is no frame. Leave out --fps for seconds.")
    return frame / fps


def _entry(sheet: Sheet, row: Row, reading: Reading, fps: float | None) -> Entry:
    names = sheet.text(row, "video"), sheet.text(row, "label")
    times = _time(sheet, row, "start", fps), _time(sheet, row, "end", fps)
    score = sheet.number(row, "score") if reading.is_scored else 1.0
    return Entry(sheet.place(row), *names, *times, score, row.cells.get("label_id") or None)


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
    if titles:  # another program's `duration` may well be the segment's
        optional = [name for name in optional if name in ("subset", "score") and name not in titles]
    sheet = read_sheet(document, list(dict.fromkeys([*COLUMNS, *titles])), findings, optional, titles)
    names = [name for name, cells in sheet.others.items() if _are_subsets(cells)]
    if names and "subset" not in sheet.rows[0].cells:
        fix = f"Add subset={names[0]} to --columns" if titles else "Name it subset"
        findings.errors.append(f"{document}: the column {names[0]!r} holds subsets. {fix}.")
    return sheet


def read(document: Document, reading: Reading) -> None:
    sheet, truth, findings = _sheet(document, reading), reading.truth, reading.findings
    fps = reading.options.fps if reading.options.columns else None
    reading.used |= {"fps"} if fps else set()
    labelled = [row for row in sheet.rows if row.cells["label"]]
    reading.take_scores(
        document, reading.scores or (bool(labelled) and all(row.cells.get("score") for row in labelled))
    )
    stated = set()
    for row in sheet.rows:
        with findings.collecting():
            video, cells = sheet.text(row, "video"), row.cells
            if (said := (video, cells.get("subset"), cells.get("duration"), cells.get("fps"))) not in stated:
                stated.add(said)
                with findings.collecting():
                    reading.list_video(video, Listing(sheet.place(row), (said[1] or "").casefold() or None))
                with truth.reading(video, findings):
                    reading.list_video(video, listing_of(sheet, row))
            if cells["label"] or cells["start"] or cells["end"]:  # else a video with no instance
                with truth.reading(video, findings):
                    truth.entries.append(_entry(sheet, row, reading, fps))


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
