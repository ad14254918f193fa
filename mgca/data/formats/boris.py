"""Reads BORIS's aggregated events.

Their times include the observation's time offset, and continue across the media files that it plays in a row.
"""

import math
import re
from collections import defaultdict

from mgca.data.documents import Document
from mgca.data.formats.reading import POINT_EVENTS, Reading, each_document
from mgca.data.sheet import Row, Sheet, has_columns, parse_number, read_sheet

NAME = "BORIS's aggregated events"
_COLUMNS = {"observation": "Observation id", "label": "Behavior", "start": "Start (s)", "end": "Stop (s)"}
_OPTIONAL_COLUMNS = {
    "offset": "Time offset (s)",
    "duration": "Total length",
    "kind": "Behavior type",
    "durations": "Media duration (s)",
    "fps": "FPS (frame/s)",
    "frame": "Image index start",
}
_TOLERANCE = 0.5  # seconds by which players differ on a file's length
_MIN_FILE_SECONDS = 3  # We assume that no media file is shorter.
_MIN_UNIX_TIME = 1e8  # A larger time is a date, in seconds since 1970.
_EXPORT_AGAIN = "Open the project in BORIS 9 or later, and export the events again."
_Playlist = list[tuple[str, float]]  # each file and its seconds, which are infinite where they do not matter


def recognizes(document: Document) -> bool:
    """Accept any one time column, so that the error for an incomplete export can name the missing one."""
    titles = "Start (s)", "Stop (s)", "Duration (s)"
    return any(has_columns(document, "Observation id", "Behavior", title) for title in titles)


def _event_times(sheet: Sheet, row: Row) -> tuple[float, float]:
    offset = sheet.seconds(row, "offset") if row.cells.get("offset") else 0
    start, end = sheet.seconds(row, "start") - offset, sheet.seconds(row, "end") - offset
    if start > _MIN_UNIX_TIME:
        raise sheet.error(
            row,
            'the times are dates, as BORIS gives with "media creation date as offset". To read its frames '
            "instead, run `mgca convert` with --fps RATE --columns 'video=Media file name,label=Behavior,"
            "start=Image index start,end=Image index stop'.",
        )
    if end < start:
        raise sheet.error(row, "the event stops before it starts. Correct it.")
    return start, end


def _measure_playlist(sheet: Sheet, files: list[str], reading: Reading, may_lack_first: bool) -> _Playlist:
    """Take the lengths from the videos themselves. A lone file that is surely the first needs none."""
    paths = list(filter(None, (reading.find_video(reading.register_path(file)) for file in files)))
    if len(paths) == len(files):
        from mgca.io.timeline import read_timeline

        return [(file, read_timeline(path).duration) for file, path in zip(files, paths, strict=True)]
    if len(files) > 1:
        problem = f"times continue across {', '.join(files)}, and it does not state their lengths"
    elif may_lack_first:
        problem = f"times may include a media file before {files[0]}, as it lists only files with events"
    else:
        return [(files[0], math.inf)]
    raise reading.missing_option(sheet.name, f"is an older BORIS export, whose {problem}", "--videos DIR")


def _parse_playlist(sheet: Sheet, row: Row, reading: Reading) -> _Playlist:
    """Return the first player's files, from `player #1:a.mp4;b.mp4|player #2:c.mp4`.

    Early releases of BORIS 8 give no lengths, and write `player #1: a.mp4; b.mp4; player #2: c.mp4; `.
    """
    first_player = re.split(r"(?i)\|?player #\d*:? ?", sheet.text(row, "media"))[1].rstrip("; ")
    if "durations" not in row.cells:
        return _measure_playlist(sheet, re.split("; ?", first_player), reading, may_lack_first=False)
    files = first_player.split(";")
    lengths = [parse_number(cell.strip()) for cell in row.cells["durations"].partition("|")[0].split(";")]
    are_numbers = not any(map(math.isnan, lengths))
    if len(files) == 1 or (len(lengths) == 1 and are_numbers):  # A file's name may hold a semicolon.
        return [(first_player, math.inf)]
    if len(files) != len(lengths) or not are_numbers:
        raise sheet.error(row, "there is not a duration for each media file. Export the events again.")
    return list(zip(files, lengths, strict=True))


def _infer_playlist(sheet: Sheet, rows: list[Row], reading: Reading) -> _Playlist:
    """Rebuild BORIS 7's playlist from the file in which each event starts, and check its total length."""
    ordered = sorted(rows, key=lambda row: sheet.seconds(row, "start"))
    files = list(dict.fromkeys(sheet.text(row, "media") for row in ordered))
    may_lack_first = sheet.seconds(ordered[0], "start") >= _MIN_FILE_SECONDS
    playlist = _measure_playlist(sheet, files, reading, may_lack_first)
    length = sum(seconds for _, seconds in playlist)
    if math.isfinite(length) and not math.isnan(_first_number(rows[0], "duration")):
        total = sheet.seconds(rows[0], "duration")
        if abs(total - length) > _TOLERANCE * (1 + len(files)):
            raise sheet.error(
                rows[0],
                f"the observation lasts {total:g} s, and the files that it names {length:g} s. It has a time "
                f"offset or a file with no event, so its times cannot be placed. {_EXPORT_AGAIN}",
            )
    return playlist


def _first_number(row: Row, column: str) -> float:
    """Return the first player's value in an optional column, or NaN."""
    return parse_number(row.cells.get(column, "").partition("|")[0])


def _require_no_offset(sheet: Sheet, rows: list[Row], playlist: _Playlist) -> None:
    """Refuse times that show an offset, which exports from before BORIS 8.22.17 do not state."""
    length = sum(seconds for _, seconds in playlist)
    if math.isinf(length):
        length = _first_number(rows[0], "durations")
    starts, ends = zip(*(_event_times(sheet, row) for row in rows), strict=True)
    frame_times = [_first_number(row, "frame") / (_first_number(row, "fps") or math.nan) for row in rows]
    is_shifted = all(abs(start - time) > _TOLERANCE for start, time in zip(starts, frame_times, strict=True))
    if is_shifted or min(starts) < 0 or max(ends) > length + _TOLERANCE:
        problem = "the times do not fit the media, so they include a time offset that is not stated"
        raise sheet.error(rows[0], f"{problem}. {_EXPORT_AGAIN}")


def _add_event(sheet: Sheet, row: Row, playlist: _Playlist, reading: Reading) -> None:
    """Add the event as an instance in each file that it overlaps."""
    start, end = _event_times(sheet, row)
    file_start, is_outside = 0.0, True
    for file, length in playlist:
        if start < file_start + length and end > file_start:
            times = max(start - file_start, 0), min(end - file_start, length)
            reading.add(sheet.place(row), reading.register_path(file), sheet.text(row, "label"), *times)
            is_outside = False
        file_start += length
    if is_outside:
        kind = POINT_EVENTS if start == end else "events outside their media files"
        reading.leave_out(kind, sheet.place(row))


@each_document
def read(document: Document, reading: Reading) -> None:
    is_version_7 = has_columns(document, "Observation id", "Media file", "Behavior")
    titles = _COLUMNS | _OPTIONAL_COLUMNS | {"media": "Media file" if is_version_7 else "Source"}
    sheet = read_sheet(document, [*_COLUMNS, "media"], reading.findings, list(_OPTIONAL_COLUMNS), titles)
    observations = defaultdict(list)
    for row in sheet.rows:
        media = row.cells["media"].casefold()
        if media in ("live", "na") or (media and not is_version_7 and not media.startswith("player #")):
            reading.leave_out("events of observations that are live or of pictures", sheet.place(row))
        else:
            observations[row.cells["observation"], "" if is_version_7 else row.cells["media"]].append(row)
    for rows in observations.values():
        with reading.findings.collecting():
            if is_version_7:
                playlist = _infer_playlist(sheet, rows, reading)
            else:
                playlist = _parse_playlist(sheet, rows[0], reading)
            states = []
            for row in rows:
                if row.cells.get("kind", "").casefold() == "point":
                    reading.leave_out(POINT_EVENTS, sheet.place(row))
                else:
                    states.append(row)
            if states and "offset" not in rows[0].cells:
                _require_no_offset(sheet, states, playlist)
            for row in states:
                with reading.findings.collecting():
                    _add_event(sheet, row, playlist, reading)
