"""Reads Label Studio's JSON and JSON-MIN exports, and writes its tasks with predictions.

`TimelineLabels` count frames from 1 and include the last, at the rate that the labelling config states or
takes from each task's data. `Labels` on the sound track are in seconds.
"""

import json
import math
import re
from collections import defaultdict
from collections.abc import Mapping
from typing import Annotated, Any
from urllib.parse import parse_qs, unquote, urlsplit
from xml.sax.saxutils import quoteattr

from pydantic import BaseModel, Field, FiniteFloat

from mgca.data.documents import Document, validate
from mgca.data.formats.reading import UNLABELLED, Reading, each_document
from mgca.data.ground_truth import Listing, Truth
from mgca.data.video_files import without_suffix
from mgca.errors import InputError

NAME = "Label Studio's export"
_UPLOAD_PATH = re.compile(r"(.*upload/(?:\d+/)?[0-9a-f]{8})-([^/]+)")
_RATE_KEY = re.compile(r"(?i)(video[_ ]?)?(fps|frame[_ ]?rate)")  # as in frameRate="$fps"
_DECIMAL = re.compile(r"\d{1,6}(\.\d{1,30})?")
_CLOUD_SCHEMES = ("s3", "gs", "azure-blob")  # Their keys are not URL-quoted, and may hold `#` or `%`.
_Labels = Annotated[list[str], Field(max_length=100)]  # Each label makes an instance in every range.
_Frame = Annotated[int, Field(ge=0, lt=2**53)]


class _Range(BaseModel):
    start: _Frame | None = None
    end: _Frame | None = None


class _Region(BaseModel, coerce_numbers_to_str=True):
    ranges: list[_Range] | None = None
    timelinelabels: _Labels = []
    start: FiniteFloat | str | None = None  # A region of a web page has text here.
    end: FiniteFloat | str | None = None
    labels: _Labels = []
    text: Any = None


class _Result(BaseModel):
    value: _Region = Field(default_factory=_Region)


class _Annotation(BaseModel):
    result: list[_Result] = []
    was_cancelled: bool = False
    ground_truth: bool = False
    updated_at: str | None = None


class _Task(BaseModel):
    data: dict[str, Any]
    annotations: list[_Annotation] = []


def _items(document: Document) -> list[Any]:
    return document.json if isinstance(document.json, list) else [document.json]


def recognizes(document: Document) -> bool:
    items = [item for item in _items(document)[:50] if isinstance(item, dict)]
    return any(isinstance(item.get("data"), dict) or "annotation_id" in item for item in items)


def _expand_json_min(items: list[Any]) -> list[Any]:
    """Convert JSON-MIN items to full tasks. Each such item is one annotation mixed with its task's data."""
    tasks: dict[object, Any] = {}
    for index, item in enumerate(items):
        if not isinstance(item, dict) or "data" in item:
            tasks[index] = item
            continue
        task = tasks.setdefault(str(item.get("id", index)), {"data": item, "annotations": []})
        if item.get("annotation_id"):
            lists = [value for value in item.values() if isinstance(value, list)]
            results = [{"value": value} for values in lists for value in values if isinstance(value, dict)]
            task["annotations"].append({"result": results, "updated_at": item.get("updated_at")})
    return list(tasks.values())


def _original_names(reading: Reading) -> dict[str, set[str]]:
    """Map each name that Label Studio would give an uploaded video to the videos' own names."""
    originals = defaultdict(set)
    for item in reading.index.items if reading.index else ():
        uploaded = re.sub(r"[^-\w.]", "", item.path.name.strip().replace(" ", "_"))
        originals[uploaded].add(item.path.name)
    return originals


def _video_path(task: _Task, place: str, originals: Mapping[str, set[str]]) -> str:
    """Find the video in the task's data. A value with a video's suffix wins, and then a key with `video`."""
    texts = {key: value for key, value in task.data.items() if isinstance(value, str) and value}
    keys = sorted(texts, key=lambda key: (without_suffix(texts[key]) == texts[key], "video" not in key))
    try:
        url = urlsplit(texts[keys[0]])
    except (IndexError, ValueError):
        raise InputError(f"{place} names no video. Give its address under `data`.") from None
    if url.scheme in _CLOUD_SCHEMES:
        return texts[keys[0]]
    local_files = parse_qs(url.query.replace("+", "%2B")).get("d")  # as in /data/local-files/?d=a.mp4
    path = local_files[0] if local_files else unquote(url.path)
    if upload := _UPLOAD_PATH.fullmatch(path):
        prefix, name = upload.groups()
        if len(originals.get(name, ())) == 1:
            [name] = originals[name]
        return f"{prefix}/{name}"  # Two uploads may have had one name, so the prefix stays as a folder.
    return path


def _frame_rate(task: _Task, place: str, reading: Reading) -> float:
    """Return the task's own rate or --fps. They must agree, since the export lacks the labelling config."""
    fps = reading.options.fps
    reading.uses_fps = fps is not None
    for key, value in task.data.items():
        number = float(str(value)) if _RATE_KEY.fullmatch(key) and _DECIMAL.fullmatch(str(value)) else 0
        if not number:
            continue
        rate = max(number, 1 / number)  # Label Studio takes a value below 1 for the length of a frame.
        if fps and not math.isclose(rate, fps, rel_tol=1e-4):
            raise InputError(
                f'{place} holds the rate {rate:g} as "{key}", and --fps is {fps:g}. If the labelling config '
                f'has frameRate="${key}", leave out --fps. If not, rename "{key}" throughout the file.'
            )
        note = f'{reading.source}: each task\'s "{key}" is used as its rate, as with frameRate="${key}".'
        if not fps and note not in reading.findings.warnings:
            reading.findings.warnings.append(note)
        return fps or rate
    if fps is None:
        problem = (
            'is Label Studio\'s export, in frames, and its data holds no "fps". The rate is the frameRate of '
            "the labelling config's <Video> tag, or 24 if that has none"
        )
        raise reading.missing_option(place, problem, "--fps RATE")
    return fps


def _add_region(region: _Region, task: _Task, place: str, video: str, reading: Reading) -> None:
    segments = []
    for frames in region.ranges or []:
        if frames.start is not None and frames.end is not None:
            first, last = sorted([frames.start, frames.end])
            fps = _frame_rate(task, place, reading)
            segments.append((max(0, first - 1) / fps, last / fps))
    if isinstance(region.start, float) and isinstance(region.end, float) and region.text is None:
        segments.append((region.start, region.end))
    labels = region.timelinelabels or region.labels
    if not segments:
        reading.leave_out("results with no range of time, such as boxes and choices", place)
    elif not labels:
        reading.leave_out(UNLABELLED, place)
    for start, end in segments:
        for label in labels:
            reading.add(place, video, label, start, end)


@each_document
def read(document: Document, reading: Reading) -> None:
    originals = _original_names(reading)
    for number, item in enumerate(_expand_json_min(_items(document)), 1):
        place = f"{document}, task {item.get('id', number) if isinstance(item, dict) else number}"
        with reading.findings.collecting():
            task = validate(_Task, item, place, "Label Studio")
            submitted = [annotation for annotation in task.annotations if not annotation.was_cancelled]
            if not submitted:
                reading.leave_out("tasks that were skipped or never submitted", place)
                continue
            submitted.sort(key=lambda annotation: (annotation.ground_truth, annotation.updated_at or ""))
            *others, chosen = submitted
            for _ in others:
                reading.leave_out("annotations other than a task's ground truth, or else its latest", place)
            video = reading.register_path(_video_path(task, place, originals))
            reading.warn_if_duplicate_video(place, video)
            for result in chosen.result:
                _add_region(result.value, task, place, video, reading)
            if not chosen.result:
                reading.list_video(video, Listing(place))


def to_tasks(truth: Truth, urls: Mapping[str, str], fps: float, is_scored: bool) -> str:
    """Return JSON with a task for each video, which holds the video's segments as a prediction."""
    results: dict[str, list[dict[str, Any]]] = {video: [] for video in truth.videos}
    for number, entry in enumerate(truth.entries):
        first = max(0, math.floor(entry.start * fps + 0.5)) + 1
        last = max(first, math.floor(entry.end * fps + 0.5))
        result: dict[str, Any] = {"id": f"r{number}", "from_name": "videoLabels", "to_name": "video"}
        result["type"] = "timelinelabels"
        result["value"] = {"ranges": [{"start": first, "end": last}], "timelinelabels": [entry.label]}
        if is_scored:
            result["score"] = entry.score
        results[entry.video].append(result)
    tasks = [
        {"data": {"video": urls[video]}, "predictions": [{"model_version": "mgca", "result": results[video]}]}
        for video in results
    ]
    return json.dumps(tasks, ensure_ascii=False) + "\n"


def labelling_config(truth: Truth, fps: float) -> str:
    labels = sorted({entry.label for entry in truth.entries})
    opening = '<View>\n  <TimelineLabels name="videoLabels" toName="video">'
    closing = f'  </TimelineLabels>\n  <Video name="video" value="$video" frameRate="{fps:.8g}"/>\n</View>'
    return "\n".join([opening, *(f"    <Label value={quoteattr(label)}/>" for label in labels), closing])
