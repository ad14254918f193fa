"""BORIS's aggregated events. Times include the observation's offset, and run on across its media files."""

import re
from collections import defaultdict
from itertools import accumulate

from mgca.data.documents import Document
from mgca.data.formats.reading import POINT, Reading
from mgca.data.sheet import Row, Sheet, has_columns, is_number, read_sheet

NAME = "BORIS's aggregated events"
_TITLES = {"observation": "Observation id", "label": "Behavior", "start": "Start (s)", "end": "Stop (s)"}
_NEWER = {"files": "Source"}
_OLDER = {"file": "Media file"}
_OPTIONAL = {
    "offset": "Time offset (s)",
    "duration": "Total length",
    "kind": "Behavior type",
    "durations": "Media duration (s)",
}
_SLACK = 0.5  # seconds by which players differ on a file's length
_UNCHECKED = (
    "An older BORIS export does not list a media file with no event, and such a file would make the times "
    "in the next one late. `mgca convert --videos DIR` checks that there is none."
)
_Playlist = list[tuple[str, float]]  # each file, with its seconds


def recognizes(document: Document) -> bool:
    signs = "Start (s)", "Stop (s)", "Duration (s)"  # so that a message can name a column that is missing
    return any(has_columns(document, "Observation id", "Behavior", one) for one in signs)


def _stated_playlist(sheet: Sheet, row: Row) -> _Playlist:
    """The first player's, from `player #1:a.mp4;b.mp4|player #2:c.mp4`."""
    first = re.split(r"(?i)\|?player #\d*:? ?", row.cells["files"])[1]
    files, lengths = first.split(";"), row.cells.get("durations", "").partition("|")[0].split(";")
    if len(files) == 1 or (len(lengths) == 1 and is_number(lengths[0])):  # a name may hold a semicolon
        return [(first, float("inf"))]
    if len(files) != len(lengths) or not all(is_number(one.strip()) for one in lengths):
        raise sheet.error(row, "there is not a duration for each media file. Export the events again.")
    return [(file, float(one.replace(",", "."))) for file, one in zip(files, lengths, strict=True)]


def _measured_playlist(sheet: Sheet, rows: list[Row], reading: Reading) -> _Playlist:
    """BORIS 7 gives the file in which each event starts, and the length of all the files together."""
    ordered = sorted(rows, key=lambda row: sheet.seconds(row, "start"))
    files = list(dict.fromkeys(sheet.text(row, "file") for row in ordered))
    found = [path for file in files if (path := reading.file_of(reading.video_at(file)))]
    if len(found) < len(files):
        if len(files) == 1:
            reading.findings.warnings += [] if _UNCHECKED in reading.findings.warnings else [_UNCHECKED]
            return [(files[0], float("inf"))]
        problem = (
            f"is an older BORIS export, whose times run on across {', '.join(files)}, of unstated lengths"
        )
        raise reading.needs(sheet.name, problem, "--videos DIR")
    from mgca.io.timeline import timeline_of

    lengths = [timeline_of(path).duration for path in found]
    if is_number(rows[0].cells.get("duration", "")):
        total = sheet.seconds(rows[0], "duration")
        if abs(total - sum(lengths)) > _SLACK * (1 + len(files)):
            raise sheet.error(
                rows[0],
                f"the observation lasts {total:g} s, and the files that it names {sum(lengths):g} s, so its "
                "times cannot be placed. Export it from BORIS 8 or later, which lists all its files.",
            )
    return list(zip(files, lengths, strict=True))


def _add(sheet: Sheet, row: Row, playlist: _Playlist, reading: Reading) -> None:
    """An event that runs on into the next file is an instance in each."""
    offset = sheet.seconds(row, "offset") if row.cells.get("offset") else 0
    start, end = (sheet.seconds(row, column) - offset for column in ("start", "end"))
    if end < start:
        raise sheet.error(row, "the event stops before it starts. Correct it.")
    edges = [0, *accumulate(length for _, length in playlist)]
    parts = [
        (file, max(start, zero) - zero, min(end, last) - zero)
        for (file, _), zero, last in zip(playlist, edges, edges[1:], strict=False)
        if start < last and end > zero
    ]
    if not parts:
        reading.leave_out(POINT if start == end else "events outside their media files", sheet.place(row))
    for file, *span in parts:
        reading.add(sheet.place(row), reading.video_at(file), sheet.text(row, "label"), *span)


def read(document: Document, reading: Reading) -> None:
    media = _OLDER if has_columns(document, "Observation id", "Media file", "Behavior") else _NEWER
    titles = _TITLES | media | _OPTIONAL
    sheet = read_sheet(document, [*_TITLES, *media], reading.findings, list(_OPTIONAL), titles)
    observations = defaultdict(list)
    for row in sheet.rows:
        source = row.cells.get("files", row.cells.get("file", "")).casefold()
        if source in ("live", "na") or (media is _NEWER and source and not source.startswith("player #")):
            reading.leave_out("events of observations that are live or of pictures", sheet.place(row))
        else:
            observations[row.cells["observation"], row.cells.get("files")].append(row)
    for rows in observations.values():
        with reading.findings.collecting():
            sheet.text(rows[0], next(iter(media)))
            playlist = (
                _stated_playlist(sheet, rows[0])
                if media is _NEWER
                else _measured_playlist(sheet, rows, reading)
            )
            for row in rows:
                with reading.findings.collecting():
                    if row.cells.get("kind", "").casefold() == "point":
                        reading.leave_out(POINT, sheet.place(row))
                    else:
                        _add(sheet, row, playlist, reading)
