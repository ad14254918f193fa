"""Label Studio's JSON and JSON-MIN exports, and its tasks with predictions.

`TimelineLabels` count frames from 1 and include the last, at the rate that the labelling config states,
or takes from each task's data. `Labels` on the sound track are in seconds.
"""

import json
import math
import re
from collections import defaultdict
from collections.abc import Callable, Mapping
from functools import partial
from typing import Annotated, Any
from urllib.parse import parse_qs, unquote, urlsplit
from xml.sax.saxutils import quoteattr

from pydantic import BaseModel, Field, FiniteFloat

from mgca.data.documents import Document, parsed
from mgca.data.entries import Listing, Truth
from mgca.data.formats.reading import UNLABELLED, Reading
from mgca.data.names import without_suffix
from mgca.errors import InputError

NAME = "Label Studio's export"
_UPLOAD = re.compile(r"(.*upload/(?:\d+/)?[0-9a-f]{8})-([^/]+)")
_RATE = re.compile(r"(?i)(video[_ ]?)?(fps|frame[_ ]?rate)")  # as in frameRate="$fps"
_DECIMAL = re.compile(r"\d{1,6}(\.\d{1,30})?")
_STORES = ("s3", "gs", "azure-blob")  # whose keys are not quoted, and may hold `#` or `%`
_Labels = Annotated[list[str], Field(max_length=100)]  # each is an instance in every range
_Frame = Annotated[int, Field(ge=0, lt=2**53)]


class _Range(BaseModel):
    start: _Frame | None = None
    end: _Frame | None = None


class _Value(BaseModel, coerce_numbers_to_str=True):
    ranges: list[_Range] | None = None
    timelinelabels: _Labels = []
    start: FiniteFloat | str | None = None  # text, in a region of a web page
    end: FiniteFloat | str | None = None
    labels: _Labels = []
    text: Any = None


class _Result(BaseModel):
    value: _Value = Field(default_factory=_Value)


class _Annotation(BaseModel):
    result: list[_Result] = []
    was_cancelled: bool = False
    ground_truth: bool = False
    updated_at: str | None = None


class _Task(BaseModel):
    data: dict[str, Any]
    annotations: list[_Annotation] = []


def _tasks(document: Document) -> list[Any]:
    return document.json if isinstance(document.json, list) else [document.json]


def recognizes(document: Document) -> bool:
    return any(
        isinstance(one, dict) and (isinstance(one.get("data"), dict) or "annotation_id" in one)
        for one in _tasks(document)[:50]
    )


def _in_full(items: list[Any]) -> list[Any]:
    """JSON-MIN has an item for each annotation, in which the task's data and the regions lie side by side."""
    tasks: dict[object, Any] = {}
    for place, item in enumerate(items):
        if not isinstance(item, dict) or "data" in item:
            tasks[place] = item
            continue
        task = tasks.setdefault(str(item.get("id", place)), {"data": item, "annotations": []})
        values = [
            one for own in item.values() if isinstance(own, list) for one in own if isinstance(one, dict)
        ]
        if item.get("annotation_id"):
            regions = [{"value": one} for one in values]
            task["annotations"].append({"result": regions, "updated_at": item.get("updated_at")})
    return list(tasks.values())


def _as_uploaded(name: str) -> str:
    return re.sub(r"[^-\w.]", "", name.strip().replace(" ", "_"))


def _path(task: _Task, place: str, originals: Mapping[str, list[str]]) -> str:
    texts = {key: value for key, value in task.data.items() if isinstance(value, str) and value}
    ranked = sorted(texts, key=lambda key: (without_suffix(texts[key]) == texts[key], "video" not in key))
    try:
        url = urlsplit(texts[ranked[0]])
    except (IndexError, ValueError):
        raise InputError(f"{place} names no video. Give its address under `data`.") from None
    if url.scheme in _STORES:
        return texts[ranked[0]]
    path = parse_qs(url.query.replace("+", "%2B")).get("d", [unquote(url.path)])[0]
    # Two uploads may have had one name, so the prefix stays as a folder.
    if upload := _UPLOAD.fullmatch(path):
        names = originals.get(upload[2], [])
        return f"{upload[1]}/{names[0] if len(names) == 1 else upload[2]}"
    return path


def _rate(task: _Task, place: str, reading: Reading) -> float:
    """The export does not hold the config, so a task's own rate and `--fps` must agree."""
    given = reading.options.fps
    reading.uses_fps = given is not None
    for key, value in task.data.items():
        number = float(str(value)) if _RATE.fullmatch(key) and _DECIMAL.fullmatch(str(value)) else 0
        if not number:
            continue
        own = max(number, 1 / number)  # Label Studio takes a value below 1 for the length of a frame
        if given and not math.isclose(own, given, rel_tol=1e-4):
            raise InputError(
                f'{place} holds the rate {own:g} as "{key}", and --fps is {given:g}. If the labelling config '
                f'has frameRate="${key}", leave out --fps. If not, rename "{key}" throughout the file.'
            )
        note = f'{reading.source}: frames count at each task\'s "{key}", as with frameRate="${key}".'
        reading.findings.warnings += [] if given or note in reading.findings.warnings else [note]
        return given or own
    if given is None:
        problem = (
            'is Label Studio\'s, in frames at a rate that its data does not hold as "fps": the frameRate of '
            "the labelling config's <Video> tag, or 24 if that has none"
        )
        raise reading.needs(place, problem, "--fps RATE")
    return given


def _add(value: _Value, place: str, video: str, rate: Callable[[], float], reading: Reading) -> None:
    labels, spans = value.timelinelabels or value.labels, []
    for one in value.ranges or []:
        if one.start is not None and one.end is not None:
            first, last, fps = min(one.start, one.end), max(one.start, one.end), rate()
            spans.append((max(0, first - 1) / fps, last / fps))
    if isinstance(value.start, float) and isinstance(value.end, float) and value.text is None:
        spans.append((value.start, value.end))
    if not spans:
        reading.leave_out("results with no range of time, such as boxes and choices", place)
    elif not labels:
        reading.leave_out(UNLABELLED, place)
    for span in spans:
        for label in labels:
            reading.add(place, video, label, *span)


def read(document: Document, reading: Reading) -> None:
    originals = defaultdict(list)
    for name in {item.path.name for item in reading.index.items} if reading.index else ():
        originals[_as_uploaded(name)].append(name)
    for number, item in enumerate(_in_full(_tasks(document)), 1):
        place = f"{document}, task {item.get('id', number) if isinstance(item, dict) else number}"
        with reading.findings.collecting():
            task = parsed(_Task, item, place, "Label Studio")
            done = [one for one in task.annotations if not one.was_cancelled]
            if not done:
                reading.leave_out("tasks that were skipped or never submitted", place)
                continue
            *others, chosen = sorted(done, key=lambda one: (one.ground_truth, one.updated_at or ""))
            for _ in others:
                reading.leave_out("a task's annotations but its ground truth, or else its latest", place)
            video = reading.video_at(_path(task, place, originals))
            reading.remark_if_labelled(place, video)
            for result in chosen.result:
                _add(result.value, place, video, partial(_rate, task, place, reading), reading)
            if not chosen.result:
                reading.list_video(video, Listing(place))


def as_tasks(truth: Truth, urls: Mapping[str, str], fps: float, is_scored: bool) -> str:
    """A task for each video, with its segments as a prediction."""
    regions: dict[str, list[dict[str, Any]]] = {video: [] for video in truth.videos}
    for number, one in enumerate(truth.entries):
        first = max(0, math.floor(one.start * fps + 0.5)) + 1
        span = {"start": first, "end": max(first, math.floor(one.end * fps + 0.5))}
        regions[one.video].append(
            {"id": f"r{number}", "from_name": "videoLabels", "to_name": "video", "type": "timelinelabels"}
            | {"value": {"ranges": [span], "timelinelabels": [one.label]}}
            | ({"score": one.score} if is_scored else {})
        )
    tasks = [
        {"data": {"video": urls[video]}, "predictions": [{"model_version": "mgca", "result": own}]}
        for video, own in regions.items()
    ]
    return json.dumps(tasks, ensure_ascii=False) + "\n"


def labelling_config(truth: Truth, fps: float) -> str:
    labels = [f"    <Label value={quoteattr(one)}/>" for one in sorted({one.label for one in truth.entries})]
    opening = '<View>\n  <TimelineLabels name="videoLabels" toName="video">'
    closing = f'  </TimelineLabels>\n  <Video name="video" value="$video" frameRate="{fps:.8g}"/>\n</View>'
    return "\n".join([opening, *labels, closing])
