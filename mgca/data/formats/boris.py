"""BORIS's aggregated events. Times include the observation's offset, and run on across its media files."""

import math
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
    "fps": "FPS (frame/s)",
    "frame": "Image index start",
}
_SLACK = 0.5  # seconds by which players differ on a file's length
_SHORTEST = 3  # seconds; no media file of an observation is taken to be shorter
_DATE = 1e8  # a time past this counts seconds since 1970
_AGAIN = "Open the project in BORIS 9 or later, and export the events again."
_Playlist = list[tuple[str, float]]  # each file, with its seconds


def recognizes(document: Document) -> bool:
    signs = "Start (s)", "Stop (s)", "Duration (s)"  # so that a message can name a column that is missing
    return any(has_columns(document, "Observation id", "Behavior", one) for one in signs)


def _times(sheet: Sheet, row: Row) -> tuple[float, float]:
    offset = sheet.seconds(row, "offset") if row.cells.get("offset") else 0
    start, end = (sheet.seconds(row, column) - offset for column in ("start", "end"))
    if start > _DATE:
        raise sheet.error(
            row,
            'the times are dates, as BORIS gives with "media creation date as offset". To read its frames '
            "instead, run `mgca convert` with --fps RATE --columns 'video=Media file name,label=Behavior,"
            "start=Image index start,end=Image index stop'.",
        )
    if end < start:
        raise sheet.error(row, "the event stops before it starts. Correct it.")
    return start, end


def _measured(sheet: Sheet, files: list[str], problem: str, reading: Reading) -> _Playlist:
    """With the lengths of the videos themselves. Only a `problem` makes those necessary."""
    found = [path for file in files if (path := reading.file_of(reading.video_at(file)))]
    if len(found) == len(files):
        from mgca.io.timeline import timeline_of

        return [(file, timeline_of(path).duration) for file, path in zip(files, found, strict=True)]
    if len(files) > 1:
        problem = f"times run on across {', '.join(files)}, of unstated lengths"
    if problem:
        raise reading.needs(sheet.name, f"is an older BORIS export, whose {problem}", "--videos DIR")
    return [(files[0], math.inf)]


def _listed_playlist(sheet: Sheet, row: Row, reading: Reading) -> _Playlist:
    """The first player's, from `player #1:a.mp4;b.mp4|player #2:c.mp4`.

    Early releases of BORIS 8 give no lengths, and write `player #1: a.mp4; b.mp4; player #2: c.mp4; `.
    """
    first = re.split(r"(?i)\|?player #\d*:? ?", sheet.text(row, "files"))[1].rstrip("; ")
    if "durations" not in row.cells:
        return _measured(sheet, re.split("; ?", first), "", reading)
    files, lengths = first.split(";"), row.cells["durations"].partition("|")[0].split(";")
    if len(files) == 1 or (len(lengths) == 1 and is_number(lengths[0])):  # a name may hold a semicolon
        return [(first, math.inf)]
    if len(files) != len(lengths) or not all(is_number(one.strip()) for one in lengths):
        raise sheet.error(row, "there is not a duration for each media file. Export the events again.")
    return [(file, float(one.replace(",", "."))) for file, one in zip(files, lengths, strict=True)]


def _inferred_playlist(sheet: Sheet, rows: list[Row], reading: Reading) -> _Playlist:
    """BORIS 7 gives only the file in which each event starts, and the length of all the files together."""
    ordered = sorted(rows, key=lambda row: sheet.seconds(row, "start"))
    files = list(dict.fromkeys(sheet.text(row, "file") for row in ordered))
    has_room = sheet.seconds(ordered[0], "start") >= _SHORTEST
    problem = f"times may include a media file before {files[0]}, as it lists none that has no event"
    playlist = _measured(sheet, files, problem * has_room, reading)
    length = sum(seconds for _, seconds in playlist)
    if math.isfinite(length) and is_number(rows[0].cells.get("duration", "")):
        total = sheet.seconds(rows[0], "duration")
        if abs(total - length) > _SLACK * (1 + len(files)):
            raise sheet.error(
                rows[0],
                f"the observation lasts {total:g} s, and the files that it names {length:g} s. It has a time "
                f"offset or a file with no event, so its times cannot be placed. {_AGAIN}",
            )
    return playlist


def _require_no_offset(sheet: Sheet, rows: list[Row], playlist: _Playlist) -> None:
    """Before BORIS 8.22.17 an export does not state the offset. Its times or its frames may show one."""

    def number(row: Row, column: str) -> float:
        cell = row.cells.get(column, "").partition("|")[0]
        return float(cell.replace(",", ".")) if is_number(cell) else math.nan

    length = sum(seconds for _, seconds in playlist)
    length = number(rows[0], "durations") if math.isinf(length) else length
    starts, ends = zip(*(_times(sheet, row) for row in rows), strict=True)
    by_frames = [number(row, "frame") / (number(row, "fps") or math.nan) for row in rows]
    is_shifted = all(abs(start - own) > _SLACK for start, own in zip(starts, by_frames, strict=True))
    if is_shifted or min(starts) < 0 or max(ends) > length + _SLACK:
        problem = "the times do not fit the media, so they include a time offset that is not stated"
        raise sheet.error(rows[0], f"{problem}. {_AGAIN}")


def _add(sheet: Sheet, row: Row, playlist: _Playlist, reading: Reading) -> None:
    """An event that runs on into the next file is an instance in each."""
    start, end = _times(sheet, row)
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
            if media is _NEWER:
                playlist = _listed_playlist(sheet, rows[0], reading)
            else:
                playlist = _inferred_playlist(sheet, rows, reading)
            states = []
            for row in rows:
                if row.cells.get("kind", "").casefold() == "point":
                    reading.leave_out(POINT, sheet.place(row))
                else:
                    states.append(row)
            if states and "offset" not in rows[0].cells:
                _require_no_offset(sheet, states, playlist)
            for row in states:
                with reading.findings.collecting():
                    _add(sheet, row, playlist, reading)
