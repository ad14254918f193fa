"""Reads ELAN's .eaf files, one for each video. A label is an annotation's value, or else its tier's name."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple
from urllib.parse import unquote
from xml.etree.ElementTree import Element

from mgca.data.documents import Document
from mgca.data.formats.reading import Reading, each_document
from mgca.data.ground_truth import Listing
from mgca.errors import InputError

NAME = "ELAN's annotation file"
# `mgca detect` writes values such as `run (0.70)`, and puts overlapping ones on tiers such as `run (2)`.
_SCORE_SUFFIX = re.compile(r" ?\(\d[.,]\d\d\)$")
_TIER_SUFFIX = re.compile(r" \(\d+\)$")


class Annotation(NamedTuple):
    place: str
    video: str
    tier: str
    value: str
    start: float
    end: float


def _is_detection(value: str, *labels: str) -> bool:
    """Return whether the value is one of the labels followed by a score."""
    return bool(_SCORE_SUFFIX.search(value)) and _SCORE_SUFFIX.sub("", value) in labels


def add_annotations(annotations: Sequence[Annotation], reading: Reading, is_ours: bool = False) -> None:
    """Add each annotation under its label. In a file that mgca wrote, the scores are removed."""
    tiers = {annotation.tier for annotation in annotations}
    tiers_with_values = {annotation.tier for annotation in annotations if annotation.value}
    is_ours = is_ours or any(_is_detection(annotation.value, annotation.tier) for annotation in annotations)
    for place, video, tier, label, start, end in annotations:
        if is_ours:
            main_tier = _TIER_SUFFIX.sub("", tier)
            label = _SCORE_SUFFIX.sub("", label) or (main_tier if main_tier in tiers else tier)
        elif tier not in tiers_with_values and tier.casefold() != "default":
            label = tier
        reading.add(place, video, label, start, end)


def recognizes(document: Document) -> bool:
    return document.xml.tag == "ANNOTATION_DOCUMENT"


def _parse_milliseconds(text: str, place: object) -> int:
    if not re.fullmatch(r"-?\d{1,15}", text.strip()):
        raise InputError(f"{place}: the time {text!r} is not in whole milliseconds. Save the file from ELAN.")
    return int(text)


def _linked_video(document: Document, reading: Reading) -> tuple[str, int]:
    """Return the first linked video, and the millisecond in it from which the annotations count."""
    if document.xml.find("HEADER[@TIME_UNITS][@TIME_UNITS!='milliseconds']") is not None:
        raise InputError(f"{document} has TIME_UNITS that ELAN itself does not read. Write milliseconds.")
    linked = document.xml.iterfind("HEADER/MEDIA_DESCRIPTOR")
    videos = [media for media in linked if "audio" not in media.get("MIME_TYPE", "")]
    url = (videos[0].get("MEDIA_URL") or videos[0].get("RELATIVE_MEDIA_URL")) if videos else None
    if not url:
        return reading.register_path(document.path.with_suffix("").as_posix()), 0
    for other in videos[1:]:
        reading.leave_out("linked videos other than the first", f"{document}, {other.get('MEDIA_URL')}")
    origin = _parse_milliseconds(videos[0].get("TIME_ORIGIN", "0"), document)
    return reading.register_path(unquote(url)), origin


def _is_unreviewed(root: Element) -> bool:
    """Return whether the file is as `mgca detect` wrote it. ELAN adds properties whenever it saves a file."""
    if root.get("AUTHOR") != "mgca" or root.find("HEADER/PROPERTY") is not None:
        return False
    for tier in root.iterfind("TIER"):
        name = tier.get("TIER_ID", "")
        for value in tier.iter("ANNOTATION_VALUE"):
            if not _is_detection(value.text or "", name, _TIER_SUFFIX.sub("", name)):
                return False
    return True


def _annotation_times(root: Element) -> dict[str | None, tuple[str | None, str | None]]:
    """Return each annotation's start and end. A reference takes its parent's, unless it subdivides it."""
    slots = {slot.get("TIME_SLOT_ID"): slot.get("TIME_VALUE") for slot in root.iterfind("TIME_ORDER/*")}
    times = {}
    for annotation in root.iterfind("TIER/ANNOTATION/ALIGNABLE_ANNOTATION"):
        start, end = annotation.get("TIME_SLOT_REF1"), annotation.get("TIME_SLOT_REF2")
        times[annotation.get("ANNOTATION_ID")] = slots.get(start), slots.get(end)
    children = defaultdict(list)
    for tier in root.iterfind("TIER"):
        references = tier.findall("ANNOTATION/REF_ANNOTATION")
        counts = Counter(reference.get("ANNOTATION_REF") for reference in references)
        for reference in references:
            parent = reference.get("ANNOTATION_REF")
            if counts[parent] == 1:
                children[parent].append(reference.get("ANNOTATION_ID"))
    pending = list(times)
    while pending:
        parent = pending.pop()
        for child in children.pop(parent, []):
            times[child] = times[parent]
            pending.append(child)
    return times


@each_document
def read(document: Document, reading: Reading) -> None:
    root = document.xml
    if not reading.expects_scores and _is_unreviewed(root):
        raise InputError(
            f"{document} is as `mgca detect` wrote it, and unreviewed detections cannot serve as labels. "
            "Review it in ELAN and save it there, or review with `mgca detect -o review.html`, or remove it."
        )
    video, origin = _linked_video(document, reading)
    reading.warn_if_duplicate_video(document, video)
    times = _annotation_times(root)
    annotations = []
    for tier in root.iterfind("TIER"):
        name = tier.get("TIER_ID", "")
        is_selected = reading.selects_tier(name, by_default="PARENT_REF" not in tier.attrib)
        for element in tier.iterfind("ANNOTATION/*"):
            place = f"{document}, tier {name}, annotation {element.get('ANNOTATION_ID')}"
            start, end = times.get(element.get("ANNOTATION_ID"), (None, None))
            if not is_selected:
                reading.leave_out(f"the tier {name}, which `mgca convert --tiers` would have to name", place)
            elif start is None or end is None:
                raise InputError(
                    f"{place} has no times of its own, as the parts of a subdivided annotation have none. "
                    "Align it in ELAN, or choose other tiers with `mgca convert --tiers`."
                )
            else:
                seconds = [(origin + _parse_milliseconds(time, place)) / 1000 for time in (start, end)]
                value = element.findtext("*", "").strip()
                annotations.append(Annotation(place, video, name, value, *seconds))
    is_ours = root.get("AUTHOR") == "mgca"
    add_annotations(annotations, reading, is_ours)
    if not times and is_ours:  # The reviewer deleted every detection, so the video is background.
        reading.list_video(video, Listing(str(document)))
    elif not times:
        reading.leave_out("files with no annotation, which may not have been labelled yet", document)
