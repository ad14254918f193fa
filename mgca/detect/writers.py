"""Detections as files, chosen by suffix. Names stay text in each."""

import csv
import html
import io
import mimetypes
import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from contextlib import nullcontext
from datetime import UTC, datetime
from pathlib import Path
from urllib.parse import quote
from xml.etree.ElementTree import Element, SubElement, indent, tostring

import numpy as np

from mgca.data.names import as_file_name
from mgca.data.sheet import spreadsheet_text
from mgca.detect.api import Answer, Detection
from mgca.detect.review.page import review_page
from mgca.errors import Guard
from mgca.io.files import write_text
from mgca.scoring.predictions import predictions_as_json
from mgca.segments import lanes

Answers = Mapping[str, Answer]  # by the video's name


def link_to(video: Path, output: Path) -> str:
    return "./" + quote(
        os.fsencode(Path(os.path.relpath(video.resolve(), output.resolve().parent)).as_posix())
    )


def _tracks(answer: Answer) -> dict[tuple[str, int], list[Detection]]:
    """Each label's detections, over as many lanes as keep them from overlapping."""
    tracks: dict[tuple[str, int], list[Detection]] = {}
    by_label = defaultdict(list)
    for one in sorted(answer.detections, key=lambda one: -one.score):
        by_label[one.label].append(one)
    for label, own in sorted(by_label.items()):
        places = lanes(np.array([one.start for one in own]), np.array([one.end for one in own]))
        for lane, one in sorted(zip(places, own, strict=True), key=lambda pair: (pair[0], pair[1].start)):
            tracks.setdefault((label, lane), []).append(one)
    return tracks


def _milliseconds(one: Detection) -> tuple[int, int]:
    start = round(1000 * one.start)
    return start, max(start + 1, round(1000 * one.end))


def as_json(answers: Answers) -> str:
    rows = {
        name: [(d.label, d.start, d.end, d.score) for d in one.detections] for name, one in answers.items()
    }
    return predictions_as_json(rows, indent=1)


def as_csv(answers: Answers) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(["video", "label", "start", "end", "score"])
    for name, answer in answers.items():
        for one in answer.detections:
            numbers = f"{one.start:.4f}", f"{one.end:.4f}", f"{one.score:.6g}"
            writer.writerow([spreadsheet_text(name), spreadsheet_text(one.label), *numbers])
    return text.getvalue()


def as_vtt(answer: Answer, output: Path) -> str:
    def stamp(ms: int) -> str:
        return f"{ms // 3_600_000:02}:{ms // 60_000 % 60:02}:{ms // 1000 % 60:02}.{ms % 1000:03}"

    def cue(one: Detection) -> str:
        start, end = map(stamp, _milliseconds(one))
        return f"{start} --> {end}\n{html.escape(one.label, quote=False)} ({one.score:.2f})\n"

    return "\n".join(["WEBVTT\n", *map(cue, answer.detections)])


def as_eaf(answer: Answer, output: Path) -> str:
    """ELAN: a tier for each label, and the score as each annotation's value after the label."""
    schema = {
        "xmlns:xsi": "http://www.w3.org/2001/XMLSchema-instance",
        "xsi:noNamespaceSchemaLocation": "http://www.mpi.nl/tools/elan/EAFv3.0.xsd",
    }
    date = datetime.now(UTC).isoformat(timespec="seconds")
    root = Element("ANNOTATION_DOCUMENT", schema, AUTHOR="mgca", DATE=date, FORMAT="3.0", VERSION="3.0")
    SubElement(
        SubElement(root, "HEADER", MEDIA_FILE="", TIME_UNITS="milliseconds"),
        "MEDIA_DESCRIPTOR",
        MEDIA_URL=answer.video.resolve().as_uri(),
        RELATIVE_MEDIA_URL=link_to(answer.video, output),
        MIME_TYPE=mimetypes.guess_type(answer.video)[0] or "video/*",
    )
    slots = SubElement(root, "TIME_ORDER")
    for (label, lane), detections in _tracks(answer).items():
        tier = SubElement(
            root, "TIER", LINGUISTIC_TYPE_REF="action", TIER_ID=f"{label} ({lane + 1})" if lane else label
        )
        for one in detections:
            ends = {f"TIME_SLOT_REF{end}": f"ts{len(slots) + end}" for end in (1, 2)}
            for slot, time in zip(ends.values(), _milliseconds(one), strict=True):
                SubElement(slots, "TIME_SLOT", TIME_SLOT_ID=slot, TIME_VALUE=str(time))
            span = SubElement(
                SubElement(tier, "ANNOTATION"),
                "ALIGNABLE_ANNOTATION",
                ends,
                ANNOTATION_ID=f"a{len(slots) // 2}",
            )
            SubElement(span, "ANNOTATION_VALUE").text = f"{label} ({one.score:.2f})"
    slots[:] = sorted(slots, key=lambda slot: int(slot.attrib["TIME_VALUE"]))
    SubElement(
        root,
        "LINGUISTIC_TYPE",
        GRAPHIC_REFERENCES="false",
        LINGUISTIC_TYPE_ID="action",
        TIME_ALIGNABLE="true",
    )
    indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, encoding="unicode")}\n'


_FOR_ALL: dict[str, Callable[[Answers], str]] = {".json": as_json, ".csv": as_csv}
_FOR_EACH = {".vtt": as_vtt, ".eaf": as_eaf}
SUFFIXES = (*_FOR_ALL, *_FOR_EACH, ".html")


def files_of(output: Path, names: Iterable[str], several: bool) -> dict[Path, list[str]]:
    """Each file with its videos. With `several`, a format that describes one video gets a file for each."""
    if several and output.suffix.lower() in _FOR_EACH:
        return {output.with_stem(f"{output.stem}.{as_file_name(name)}"): [name] for name in names}
    return {output: list(names)}


def _text(file: Path, answers: Answers, cut: float, top: int, guard: Guard) -> str:
    if (suffix := file.suffix.lower()) == ".html":
        return review_page(answers, file, lambda video: link_to(video, file), cut, top, guard)
    best = {name: answer.best(cut, top) for name, answer in answers.items()}
    if suffix in _FOR_ALL:
        return _FOR_ALL[suffix](best)
    [answer] = best.values()
    return _FOR_EACH[suffix](answer, file)


def write(
    output: Path,
    answers: Answers,
    several: bool,
    cut: float,
    top: int,
    save: Callable[[Path, str], None] = write_text,
    guard: Guard = nullcontext,
) -> list[Path]:
    written = []
    for file, names in files_of(output, answers, several).items():
        with guard(file):
            save(file, _text(file, {name: answers[name] for name in names}, cut, top, guard))
            written.append(file)
    return written
