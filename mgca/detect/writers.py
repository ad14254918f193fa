"""Writes detections as JSON, CSV, WebVTT, ELAN or a review page, according to the output's suffix."""

import csv
import html
import io
import mimetypes
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from contextlib import nullcontext
from datetime import UTC, datetime
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, indent, tostring

import numpy as np

from mgca.data.sheet import escape_formula
from mgca.detect.answers import Answer, Detection
from mgca.detect.review.page import link_to, review_page
from mgca.errors import Guard
from mgca.io.files import as_file_name, write_text
from mgca.scoring.predictions import predictions_as_json
from mgca.segments import lanes

Answers = Mapping[str, Answer]  # by video name
SUFFIXES = (".json", ".csv", ".vtt", ".eaf", ".html")
_EAF_HEADER = {
    "xmlns:xsi": "http://www.w3.org/2001/XMLSchema-instance",
    "xsi:noNamespaceSchemaLocation": "http://www.mpi.nl/tools/elan/EAFv3.0.xsd",
    "AUTHOR": "mgca",
    "FORMAT": "3.0",
    "VERSION": "3.0",
}


def _as_json(answers: Answers) -> str:
    rows = {}
    for name, answer in answers.items():
        rows[name] = [(row.label, row.start, row.end, row.score) for row in answer.detections]
    return predictions_as_json(rows, indent=1)


def _as_csv(answers: Answers) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(["video", "label", "start", "end", "score"])
    for name, answer in answers.items():
        for row in answer.detections:
            numbers = f"{row.start:.4f}", f"{row.end:.4f}", f"{row.score:.6g}"
            writer.writerow([escape_formula(name), escape_formula(row.label), *numbers])
    return text.getvalue()


def _milliseconds(detection: Detection) -> tuple[int, int]:
    start = round(1000 * detection.start)
    return start, max(start + 1, round(1000 * detection.end))


def _as_vtt(answer: Answer) -> str:
    def timestamp(ms: int) -> str:
        return f"{ms // 3_600_000:02}:{ms // 60_000 % 60:02}:{ms // 1000 % 60:02}.{ms % 1000:03}"

    blocks = ["WEBVTT\n"]
    for detection in answer.detections:
        start, end = map(timestamp, _milliseconds(detection))
        blocks.append(
            f"{start} --> {end}\n{html.escape(detection.label, quote=False)} ({detection.score:.2f})\n"
        )
    return "\n".join(blocks)


def _tiers(answer: Answer) -> dict[tuple[str, int], list[Detection]]:
    """Group the detections by label and lane, because annotations in one ELAN tier may not overlap."""
    by_label, tiers = defaultdict(list), defaultdict(list)
    for detection in sorted(answer.detections, key=lambda detection: -detection.score):
        by_label[detection.label].append(detection)
    for label, rows in by_label.items():
        row_lanes = lanes(np.array([row.start for row in rows]), np.array([row.end for row in rows]))
        for lane, row in zip(row_lanes, rows, strict=True):
            tiers[label, lane].append(row)
    return {key: sorted(tiers[key], key=lambda row: row.start) for key in sorted(tiers)}


def _as_eaf(answer: Answer, output: Path) -> str:
    """Return an ELAN document with a tier for each label. An annotation's value is its label and score."""
    root = Element("ANNOTATION_DOCUMENT", _EAF_HEADER, DATE=datetime.now(UTC).isoformat(timespec="seconds"))
    SubElement(
        SubElement(root, "HEADER", MEDIA_FILE="", TIME_UNITS="milliseconds"),
        "MEDIA_DESCRIPTOR",
        MEDIA_URL=answer.video.resolve().as_uri(),
        RELATIVE_MEDIA_URL=link_to(answer.video, output),
        MIME_TYPE=mimetypes.guess_type(answer.video)[0] or "video/*",
    )
    slots = SubElement(root, "TIME_ORDER")
    for (label, lane), detections in _tiers(answer).items():
        tier_id = f"{label} ({lane + 1})" if lane else label
        tier = SubElement(root, "TIER", LINGUISTIC_TYPE_REF="action", TIER_ID=tier_id)
        for detection in detections:
            span = SubElement(SubElement(tier, "ANNOTATION"), "ALIGNABLE_ANNOTATION")
            for edge, time in enumerate(_milliseconds(detection), 1):
                slot_id = f"ts{len(slots) + 1}"
                SubElement(slots, "TIME_SLOT", TIME_SLOT_ID=slot_id, TIME_VALUE=str(time))
                span.set(f"TIME_SLOT_REF{edge}", slot_id)
            span.set("ANNOTATION_ID", f"a{len(slots) // 2}")
            SubElement(span, "ANNOTATION_VALUE").text = f"{label} ({detection.score:.2f})"
    slots[:] = sorted(slots, key=lambda slot: int(slot.attrib["TIME_VALUE"]))
    tier_type = {"GRAPHIC_REFERENCES": "false", "LINGUISTIC_TYPE_ID": "action", "TIME_ALIGNABLE": "true"}
    SubElement(root, "LINGUISTIC_TYPE", tier_type)
    indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, encoding="unicode")}\n'


def output_files(output: Path, names: Iterable[str], several: bool) -> dict[Path, list[str]]:
    """Map each file to write to its videos. With `several` videos, WebVTT and ELAN get a file for each."""
    if several and output.suffix.lower() in (".vtt", ".eaf"):
        return {output.with_stem(f"{output.stem}.{as_file_name(name)}"): [name] for name in names}
    return {output: list(names)}


def _render(file: Path, answers: Answers, threshold: float, top: int, guard: Guard) -> str:
    suffix = file.suffix.lower()
    if suffix == ".html":
        return review_page(answers, file, threshold, top, guard)
    reported = {name: answer.best(threshold, top) for name, answer in answers.items()}
    if suffix == ".json":
        return _as_json(reported)
    if suffix == ".csv":
        return _as_csv(reported)
    [answer] = reported.values()
    return _as_vtt(answer) if suffix == ".vtt" else _as_eaf(answer, file)


def write(
    output: Path,
    answers: Answers,
    several: bool,
    threshold: float,
    top: int,
    save: Callable[[Path, str], None] = write_text,
    guard: Guard = nullcontext,
) -> list[Path]:
    """Write the files of one `-o` option, and return those that succeeded."""
    written = []
    for file, names in output_files(output, answers, several).items():
        with guard(file):
            save(file, _render(file, {name: answers[name] for name in names}, threshold, top, guard))
            written.append(file)
    return written
