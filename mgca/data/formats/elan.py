"""ELAN's .eaf, a file for each video. A label is an annotation's value, or else the name of its tier."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple
from urllib.parse import unquote
from xml.etree.ElementTree import Element

from mgca.data.documents import Document
from mgca.data.entries import Listing
from mgca.data.formats.reading import Reading
from mgca.errors import InputError

NAME = "ELAN's annotation file"
_SCORE, _LANE = re.compile(r" ?\(\d[.,]\d\d\)$"), re.compile(r" \(\d+\)$")  # as `mgca detect` writes them


class Annotation(NamedTuple):
    place: str
    video: str
    tier: str
    value: str
    start: float
    end: float


def add_annotations(annotations: Sequence[Annotation], reading: Reading, is_ours: bool = False) -> None:
    """Our own files have a tier for each label, and a score after each value."""
    tiers, valued = {one.tier for one in annotations}, {one.tier for one in annotations if one.value}
    is_ours = is_ours or any(
        _SCORE.search(one.value) and _SCORE.sub("", one.value) == one.tier for one in annotations
    )
    for place, video, tier, value, start, end in annotations:
        if is_ours:
            value = _SCORE.sub("", value) or (first if (first := _LANE.sub("", tier)) in tiers else tier)
        elif tier not in valued and tier.casefold() != "default":
            value = tier
        reading.add(place, video, value, start, end)


def recognizes(document: Document) -> bool:
    return document.xml is not None and document.xml.tag == "ANNOTATION_DOCUMENT"


def _milliseconds(text: str, place: object) -> int:
    if not re.fullmatch(r"-?\d{1,15}", text.strip()):
        raise InputError(f"{place}: the time {text!r} is not in whole milliseconds. Save the file from ELAN.")
    return int(text)


def _media(document: Document, root: Element, reading: Reading) -> tuple[str, int]:
    """The first video, and the time in it at which the annotations' clock starts."""
    if any(one.get("TIME_UNITS", "milliseconds") != "milliseconds" for one in root.iterfind("HEADER")):
        raise InputError(f"{document} has TIME_UNITS that ELAN itself does not read. Write milliseconds.")
    linked = root.iterfind("HEADER/MEDIA_DESCRIPTOR")
    videos = [one for one in linked if "audio" not in one.get("MIME_TYPE", "")]
    if not videos or not (url := videos[0].get("MEDIA_URL") or videos[0].get("RELATIVE_MEDIA_URL")):
        return reading.video_at(document.path.with_suffix("").as_posix()), 0
    for other in videos[1:]:
        reading.leave_out("linked videos but the first", f"{document}, {other.get('MEDIA_URL')}")
    return reading.video_at(unquote(url)), _milliseconds(videos[0].get("TIME_ORIGIN", "0"), document)


def _is_unreviewed(root: Element) -> bool:
    """Whether it is as `mgca detect` wrote it. ELAN keeps the author, but adds properties when it saves."""
    return (
        root.get("AUTHOR") == "mgca"
        and root.find("HEADER/PROPERTY") is None
        and all(
            _SCORE.search(value := one.text or "") and _SCORE.sub("", value) in (name, _LANE.sub("", name))
            for tier in root.iterfind("TIER")
            for name in [tier.get("TIER_ID", "")]
            for one in tier.iter("ANNOTATION_VALUE")
        )
    )


def _spans(root: Element) -> dict[str | None, list[str | None]]:
    """Each annotation's times. A reference has its parent's, unless it is one of several parts of it."""
    slots = {one.get("TIME_SLOT_ID"): one.get("TIME_VALUE") for one in root.iterfind("TIME_ORDER/TIME_SLOT")}
    spans = {
        one.get("ANNOTATION_ID"): [slots.get(one.get(f"TIME_SLOT_REF{end}")) for end in (1, 2)]
        for one in root.iterfind("TIER/ANNOTATION/ALIGNABLE_ANNOTATION")
    }
    children = defaultdict(list)
    for tier in root.iterfind("TIER"):
        references = tier.findall("ANNOTATION/REF_ANNOTATION")
        counts = Counter(one.get("ANNOTATION_REF") for one in references)
        for one in references:
            if counts[parent := one.get("ANNOTATION_REF")] == 1:
                children[parent].append(one.get("ANNOTATION_ID"))
    waiting = list(spans)
    while waiting:
        for child in children.pop(parent := waiting.pop(), []):
            spans[child] = spans[parent]
            waiting.append(child)
    return spans


def read(document: Document, reading: Reading) -> None:
    root = document.xml
    assert root is not None
    if not reading.scores and _is_unreviewed(root):
        raise InputError(
            f"{document} is as `mgca detect` wrote it, and unreviewed detections are no labels. "
            "Review it in ELAN and save it there, or review with `mgca detect -o review.html`, or remove it."
        )
    video, origin = _media(document, root, reading)
    reading.remark_if_labelled(document, video)
    spans = _spans(root)
    found = []
    for tier in root.iterfind("TIER"):
        is_taken = reading.takes_tier(
            name := tier.get("TIER_ID", ""), by_default="PARENT_REF" not in tier.attrib
        )
        for one in tier.iterfind("ANNOTATION/*"):
            place = f"{document}, tier {name}, annotation {one.get('ANNOTATION_ID')}"
            start, end = spans.get(one.get("ANNOTATION_ID"), [None, None])
            if not is_taken:
                reading.leave_out(f"the tier {name}, which `mgca convert --tiers` would have to name", place)
            elif start is None or end is None:
                raise InputError(
                    f"{place} has no times of its own, as the parts of a subdivided annotation have none. "
                    "Align it in ELAN, or choose other tiers with `mgca convert --tiers`."
                )
            else:
                times = ((origin + _milliseconds(time, place)) / 1000 for time in (start, end))
                found.append(Annotation(place, video, name, one.findtext("*", "").strip(), *times))
    add_annotations(found, reading, is_ours := root.get("AUTHOR") == "mgca")
    if not spans and is_ours:  # every detection was deleted
        reading.list_video(video, Listing(str(document)))
    elif not spans:
        reading.leave_out("files with no annotation, which may not have been labelled yet", document)
