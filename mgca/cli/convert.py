"""`mgca convert` reads annotations in any format, and writes them as our CSV or as Label Studio's tasks."""

import re
import sys
from argparse import Namespace
from dataclasses import replace
from urllib.parse import quote

from mgca.data.annotations import read_source
from mgca.data.class_names import is_code, name_key
from mgca.data.findings import first_few
from mgca.data.formats import label_studio, table
from mgca.data.formats.reading import POINT_EVENTS, Options, Reading
from mgca.data.ground_truth import Truth
from mgca.errors import InputError
from mgca.io.files import write_text
from mgca.limits import MAX_HOURS, require_few_classes


def _parse_columns(text: str) -> dict[str, str]:
    """Parse `video=clip,label=behaviour`. A column's title may hold commas."""
    names = (*table.COLUMNS, *table.OPTIONAL_COLUMNS)
    columns = {}
    for pair in re.split(r",(?=[^,=]*=)", text):
        name, _, title = pair.partition("=")
        name, title = name.strip().casefold(), title.strip()
        if name not in names or name in columns or not title:
            raise InputError(f"--columns has {pair!r}. Write NAME=COLUMN once for any of {', '.join(names)}.")
        columns[name] = title
    return columns


def _check_arguments(args: Namespace) -> None:
    suffix = ".csv" if args.to == "csv" else ".json"
    if args.output.suffix.lower() != suffix or args.output.is_dir():
        hint = ", or add --to label-studio" if args.output.suffix.lower() == ".json" else ""
        raise InputError(f"{args.output}: name a {suffix} file{hint}.")
    if args.output.exists() and not args.force:
        raise InputError(f"{args.output} exists. Give -o another name, or replace it with --force.")
    if args.videos and not args.videos.is_dir():
        raise InputError(f"{args.videos} is not a folder. Give --videos the folder that holds the videos.")
    if args.to == "label-studio" and not (args.fps and args.videos):
        raise InputError("Label Studio needs the files' names and a frame rate. Add --videos DIR --fps RATE.")


def _drop_invalid_segments(truth: Truth, reading: Reading) -> Truth:
    """Drop reversed, empty and repeated segments. Empty or repeated detections stay, as false positives."""
    backwards = [entry for entry in truth.entries if entry.end < entry.start]
    if len(backwards) > len(truth.entries) / 2:
        first = backwards[0]
        raise InputError(
            f"{first.place}: {first.reversed_message}. Most are reversed, so a column may be misnamed."
        )
    kept, seen = [], set()
    for entry in truth.entries:
        if entry.end > MAX_HOURS * 3600:
            raise InputError(
                f"{entry.place}: it ends at {entry.end:.0f} s, but videos are limited to {MAX_HOURS} hours. "
                "Give times in seconds from the video's start, or frames with --columns and --fps."
            )
        key = entry.video, entry.label, entry.start, entry.end
        if entry.end < entry.start:
            reading.leave_out("segments that end before they start", entry.place)
        elif not reading.is_scored and entry.end == entry.start:
            reading.leave_out(POINT_EVENTS, entry.place)
        elif not reading.is_scored and key in seen:
            reading.leave_out("exact repeats", entry.place)
        else:
            kept.append(entry)
            seen.add(key)
    names = {entry.video for entry in kept} | truth.empty
    videos = {name: listing for name, listing in truth.videos.items() if name in names}
    return replace(truth, videos=videos, entries=kept)


def _video_urls(truth: Truth, reading: Reading, args: Namespace) -> dict[str, str]:
    """Return the address at which Label Studio will find each video."""
    assert reading.index is not None
    base = args.url or f"/data/local-files/?d={quote(args.videos.absolute().name)}"
    if not base.endswith(("/", "=")):
        base += "/"
    files = {video: reading.index.find(video).path.relative_to(args.videos) for video in truth.videos}
    return {video: base + quote(bytes(file).replace(b"\\", b"/")) for video, file in files.items()}


def _notes(truth: Truth, reading: Reading, args: Namespace) -> list[str]:
    notes = [*reading.findings.warnings, *reading.pop_omissions()]
    labels = {entry.label for entry in truth.entries}
    if codes := first_few([label for label in labels if is_code(label)], 5):
        notes.append(f"these labels are codes, and --classes FILE can give them names: {', '.join(codes)}")
    if len(reading.tiers) > 1 and not args.tiers:
        notes.append(f"--tiers chooses among {', '.join(first_few(list(reading.tiers.values()), 10))}")
    if truth.empty and not reading.is_scored:
        notes.append(f"these videos are listed with no action: {', '.join(first_few(list(truth.empty), 5))}")
    if reading.options.fps and args.to == "csv" and not reading.uses_fps:
        notes.append("--fps is not used: these times are seconds, or frames of the videos themselves.")
    if reading.index and (absent := [name for name in truth.videos if not reading.index.matches(name)]):
        notes.append(f"these videos are not in {args.videos}: {', '.join(first_few(absent, 5))}")
    return notes


def run(args: Namespace) -> None:
    columns = {} if args.columns is None else _parse_columns(args.columns)
    _check_arguments(args)
    # With --columns, --fps says that the table's times are frames, unless it is the rate for Label Studio.
    input_fps = None if columns and args.to != "csv" else args.fps
    reading = Reading(args.source, Options(input_fps, args.videos, columns, args.classes, args.tiers))
    truth = read_source(reading)
    reading.findings.stop_on_errors()
    if args.output.exists() and any(file.exists() and file.samefile(args.output) for file in reading.files):
        raise InputError(f"{args.output} is the input. Give -o another name.")
    if unknown := [name for name in args.tiers if name_key(name) not in reading.tiers]:
        known = ", ".join(reading.tiers.values()) or "none"
        raise InputError(f"{args.source} has no tier {unknown[0]!r}. Its tiers are: {known}.")

    truth = _drop_invalid_segments(truth, reading)
    for note in _notes(truth, reading, args):
        print(f"note: {note}", file=sys.stderr)
    if not truth.videos:
        raise InputError(f"{args.source} ({reading.format}) holds no segment. Nothing is written.")
    labels = {entry.label for entry in truth.entries}
    class_count = len({name_key(label) for label in labels})
    require_few_classes(class_count, args.source)
    frames = f", with times as frames at {input_fps:g} a second" if reading.uses_fps else ""
    kind = "detections" if reading.is_scored else "instances"
    print(f"Read {args.source} as {reading.format}{frames}")
    print(f"videos: {len(truth.videos):,}; classes: {class_count:,}; {kind}: {len(truth.entries):,}")

    if args.to == "csv":
        write_text(args.output, table.to_csv(truth, reading.is_scored))
        print(f"Wrote {args.output}")
    else:
        urls = _video_urls(truth, reading, args)
        write_text(args.output, label_studio.to_tasks(truth, urls, args.fps, reading.is_scored))
        print(f"Wrote {args.output}. Import it into a project with this labelling config:\n")
        print(label_studio.labelling_config(truth, args.fps))
