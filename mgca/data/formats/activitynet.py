"""Reads ActivityNet's JSON: ground truth under `database` or with no wrapper, and detections in `results`."""

from typing import Annotated, Any

from pydantic import AliasChoices, BaseModel, Field, FiniteFloat

from mgca.data.documents import Document, validate
from mgca.data.formats.reading import Reading, each_document
from mgca.data.ground_truth import Entry, Listing
from mgca.errors import InputError

NAME = "ActivityNet's JSON"
_TOOL = "ActivityNet"
_Positive = Annotated[FiniteFloat, Field(gt=0)]


class _Instance(BaseModel, coerce_numbers_to_str=True, str_strip_whitespace=True):
    label: Annotated[str, Field(min_length=1)]
    segment: tuple[FiniteFloat, FiniteFloat]
    label_id: Any = None


class _Detection(_Instance):
    score: FiniteFloat


class _Subset(BaseModel, str_strip_whitespace=True, str_to_lower=True):
    subset: str | None = None


class _Video(_Subset):
    duration: _Positive | None = Field(None, validation_alias=AliasChoices("duration", "duration_second"))
    fps: _Positive | None = None  # ActionFormer's files give the rate.
    frame: _Positive | None = None  # OpenTAD's files give the number of frames.
    annotations: list[Any] | None = None


class _TruthFile(BaseModel):
    database: dict[str, Any]


class _ResultsFile(BaseModel):
    results: dict[str, Any]


class _Detections(BaseModel):
    results: list[_Detection]


def _is_unwrapped(content: dict[str, Any]) -> bool:
    """Return whether the videos are at the top level, as in MMAction2's files."""
    has_videos = any(isinstance(value, dict) and "annotations" in value for value in content.values())
    return has_videos and "database" not in content


def recognizes(document: Document) -> bool:
    content = document.json if isinstance(document.json, dict) else {}
    return "database" in content or "results" in content or _is_unwrapped(content)


def _read_video(name: str, value: object, place: str, reading: Reading) -> None:
    try:
        video = validate(_Video, value, place, _TOOL)
    except InputError:  # The video is still listed, because its subset decides whether the fault matters.
        reading.list_video(name, Listing(place, validate(_Subset, value, place, _TOOL).subset or None))
        raise
    fps = video.fps or (video.frame and video.duration and video.frame / video.duration)
    reading.list_video(name, Listing(place, video.subset or None, video.duration, fps))
    for number, annotation in enumerate(video.annotations or [], 1):
        entry_place = f"{place}, annotation {number}"
        try:
            instance = validate(_Instance, annotation, entry_place, _TOOL)
            label_id = None if instance.label_id is None else str(instance.label_id)
            entry = Entry(entry_place, name, instance.label, *instance.segment, label_id=label_id)
            reading.truth.entries.append(entry)
        except InputError as error:
            reading.truth.add_error(name, error, reading.findings)


def _read_detections(document: Document, reading: Reading) -> None:
    for name, value in validate(_ResultsFile, document.json, document, _TOOL).results.items():
        place = f"{document}, video {name}"
        reading.list_video(name, Listing(place))
        for result in validate(_Detections, {"results": value}, place, _TOOL).results:
            reading.truth.entries.append(Entry(place, name, result.label, *result.segment, result.score))


@each_document
def read(document: Document, reading: Reading) -> None:
    content = document.json
    has_only_results = "results" in content and "database" not in content
    reading.set_scored(
        document, has_only_results if reading.expects_scores is None else reading.expects_scores
    )
    if reading.is_scored:
        _read_detections(document, reading)
        return
    is_unwrapped = _is_unwrapped(content)
    videos = content if is_unwrapped else validate(_TruthFile, content, document, _TOOL).database
    for key, value in videos.items():
        # MMAction2 keys a video by its file's name, which has `v_` before the id.
        name = key[2:] if is_unwrapped and key.startswith("v_") and key[2:] not in videos else key
        try:
            _read_video(name, value, f"{document}, video {key}", reading)
        except InputError as error:
            reading.truth.add_error(name, error, reading.findings)
