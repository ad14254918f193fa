"""`mgca convert`"""

import re
import sys
from argparse import Namespace
from dataclasses import replace
from urllib.parse import quote

from mgca.data.annotations import read_source
from mgca.data.entries import Truth
from mgca.data.findings import first_few
from mgca.data.formats import label_studio, table
from mgca.data.formats.reading import POINT, Options, Reading
from mgca.data.names import is_code, name_key
from mgca.errors import InputError
from mgca.io.files import write_text
from mgca.limits import HOURS, require_few_classes


def _columns(text: str | None) -> dict[str, str]:
    columns, names = dict[str, str](), (*table.COLUMNS, *table.OPTIONAL)
    for pair in re.split(r",(?=[^,=]*=)", text) if text is not None else []:
        name, _, title = (part.strip() for part in pair.partition("="))
        if name.casefold() not in names or name.casefold() in columns or not title:
            raise InputError(
                f"--columns has {pair!r}. Write NAME=COLUMN, once for any of {', '.join(names)}."
            )
        columns[name.casefold()] = title
    return columns


def _check(args: Namespace) -> None:
    suffix = ".csv" if args.to == "csv" else ".json"
    if args.output.suffix.lower() != suffix or args.output.is_dir():
        other = ", or add --to label-studio" * (args.output.suffix.lower() == ".json")
        raise InputError(f"{args.output}: name a {suffix} file{other}.")
    if args.output.exists() and not args.force:
        raise InputError(f"{args.output} exists. Give -o another name, or replace it with --force.")
    if args.videos and not args.videos.is_dir():
        raise InputError(f"{args.videos} is not a folder. Give --videos the one that holds the videos.")
    if args.to == "label-studio" and not (args.fps and args.videos):
        raise InputError(
            "Label Studio needs the files' names, and a rate to count at. Add --videos DIR --fps RATE."
        )


def _sound(truth: Truth, reading: Reading) -> Truth:
    """Without what is no instance. Empty and repeated detections stay, since they count as false."""
    faulty = [one for one in truth.entries if one.end < one.start]
    if len(faulty) > len(truth.entries) / 2:
        raise InputError(
            f"{faulty[0].place}: {faulty[0].reversal}. As most are so, a column may be misnamed."
        )
    kept, seen = [], set()
    for one in truth.entries:
        if one.end > HOURS * 3600:
            raise InputError(
                f"{one.place}: it ends at {one.end:.0f} s, and no video may pass {HOURS} hours. "
                "Give times in seconds from the video's start, or frames with --columns and --fps."
            )
        if one.end < one.start:
            reading.leave_out("segments that end before they start", one.place)
        elif not reading.is_scored and one.end == one.start:
            reading.leave_out(POINT, one.place)
        elif not reading.is_scored and (one.video, one.label, one.start, one.end) in seen:
            reading.leave_out("exact repeats", one.place)
        else:
            kept.append(one)
            seen.add((one.video, one.label, one.start, one.end))
    videos = {one.video for one in kept} | truth.empty
    return replace(truth, videos={n: one for n, one in truth.videos.items() if n in videos}, entries=kept)


def _urls(truth: Truth, reading: Reading, args: Namespace) -> dict[str, str]:
    assert reading.index is not None
    folder = args.url or f"/data/local-files/?d={quote(args.videos.absolute().name)}"
    files = {video: reading.index.find(video).path.relative_to(args.videos) for video in truth.videos}
    separator = "" if folder.endswith(("/", "=")) else "/"
    return {
        video: folder + separator + quote(bytes(file).replace(b"\\", b"/")) for video, file in files.items()
    }


def _remarks(truth: Truth, reading: Reading, args: Namespace) -> list[str]:
    remarks, labels = [], {one.label for one in truth.entries}
    if codes := [label for label in labels if is_code(label)]:
        remarks.append(
            f"these labels are codes, which --classes FILE names: {', '.join(first_few(codes, 5))}"
        )
    if len(reading.tiers) > 1 and not args.tiers:
        remarks.append(f"--tiers chooses among {', '.join(first_few(list(reading.tiers.values()), 10))}")
    if truth.empty and not reading.is_scored:
        remarks.append(f"listed as holding no action: {', '.join(first_few(list(truth.empty), 5))}")
    if reading.options.fps and args.to == "csv" and not reading.uses_fps:
        remarks.append("--fps is not used: these times are seconds, or frames of the videos themselves.")
    if reading.index and (absent := [name for name in truth.videos if not reading.index.matches(name)]):
        remarks.append(f"not in {args.videos}: {', '.join(first_few(absent, 5))}")
    return remarks


def run(args: Namespace) -> None:
    fps, columns = args.fps, _columns(args.columns)
    is_for_output = columns and args.to != "csv"  # else --fps says that a table's times are frames
    options = Options(None if is_for_output else fps, args.videos, columns, args.classes, args.tiers)
    _check(args)
    reading = Reading(args.source, options)
    truth = read_source(reading)
    reading.findings.stop_on_errors()
    if args.output.exists() and any(one.exists() and one.samefile(args.output) for one in reading.files):
        raise InputError(f"{args.output} is the input. Give -o another name.")
    if absent := [name for name in args.tiers if name_key(name) not in reading.tiers]:
        known = ", ".join(reading.tiers.values()) or "none"
        raise InputError(f"{args.source} has no tier {absent[0]!r}. Its tiers are: {known}.")
    truth = _sound(truth, reading)
    for note in (*reading.findings.warnings, *reading.omissions(), *_remarks(truth, reading, args)):
        print(f"note: {note}", file=sys.stderr)
    if not truth.videos:
        raise InputError(f"{args.source} ({reading.format}) holds no segment. Nothing is written.")
    require_few_classes(classes := len(set(map(name_key, {one.label for one in truth.entries}))), args.source)
    kind = "detections" if reading.is_scored else "instances"
    counts = f"videos: {len(truth.videos):,}; classes: {classes:,}; {kind}: {len(truth.entries):,}"
    frames = f", with times as frames at {options.fps:g} a second" if reading.uses_fps else ""
    print(f"Read {args.source} as {reading.format}{frames}\n{counts}")
    if args.to == "csv":
        write_text(args.output, table.as_table(truth, reading.is_scored))
        print(f"Wrote {args.output}")
    else:
        assert fps
        urls = _urls(truth, reading, args)
        write_text(args.output, label_studio.as_tasks(truth, urls, fps, reading.is_scored))
        print(f"Wrote {args.output}. Import it into a project with this labelling config:\n")
        print(label_studio.labelling_config(truth, fps))
