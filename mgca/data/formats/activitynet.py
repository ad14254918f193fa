"""ActivityNet's JSON: true segments under `database` or with no wrapper, and detections under `results`."""

from typing import Annotated, Any

from pydantic import AliasChoices, BaseModel, Field, FiniteFloat

from mgca.data.documents import Document, parsed
from mgca.data.entries import Entry, Listing
from mgca.data.formats.reading import Reading
from mgca.errors import InputError

NAME = "ActivityNet's JSON"
_OWNER = "ActivityNet"
_Positive = Annotated[FiniteFloat, Field(gt=0)]


class _Instance(BaseModel, coerce_numbers_to_str=True, str_strip_whitespace=True):
    label: Annotated[str, Field(min_length=1)]
    segment: tuple[FiniteFloat, FiniteFloat]
    label_id: Any = None


class _Detection(_Instance):
    score: FiniteFloat


class _Member(BaseModel, str_strip_whitespace=True, str_to_lower=True):
    subset: str | None = None


class _Video(_Member):
    duration: _Positive | None = Field(None, validation_alias=AliasChoices("duration", "duration_second"))
    fps: _Positive | None = None  # ActionFormer's dialect
    frame: _Positive | None = None  # OpenTAD's: the number of frames
    annotations: list[Any] | None = None


class _TruthFile(BaseModel):
    database: dict[str, Any]


class _ResultsFile(BaseModel):
    results: dict[str, Any]


class _Detections(BaseModel):
    results: list[_Detection]


def _is_unwrapped(content: dict[str, Any]) -> bool:
    return "database" not in content and any(
        isinstance(one, dict) and "annotations" in one for one in content.values()
    )


def recognizes(document: Document) -> bool:
    content = document.json
    return isinstance(content, dict) and (
        "database" in content or "results" in content or _is_unwrapped(content)
    )


def _read_video(name: str, value: object, place: str, reading: Reading) -> None:
    try:
        video = parsed(_Video, value, place, _OWNER)
    except InputError:  # its subset says whether the fault matters
        reading.list_video(name, Listing(place, parsed(_Member, value, place, _OWNER).subset or None))
        raise
    fps = video.fps or (video.frame and video.duration and video.frame / video.duration)
    reading.list_video(name, Listing(place, video.subset or None, video.duration, fps))
    for number, annotation in enumerate(video.annotations or [], 1):
        try:
            one = parsed(_Instance, annotation, within := f"{place}, annotation {number}", _OWNER)
            label_id = None if one.label_id is None else str(one.label_id)
            reading.truth.entries.append(Entry(within, name, one.label, *one.segment, label_id=label_id))
        except InputError as error:
            reading.truth.blame(name, error, reading.findings)


def _read_results(document: Document, reading: Reading) -> None:
    results = parsed(_ResultsFile, document.json, str(document), _OWNER).results
    for name, value in results.items():
        reading.list_video(name, Listing(place := f"{document}, video {name}"))
        found = parsed(_Detections, {"results": value}, place, _OWNER).results
        reading.truth.entries.extend(
            [Entry(place, name, one.label, *one.segment, one.score) for one in found]
        )


def read(document: Document, reading: Reading) -> None:
    content = document.json
    is_scored = (
        "database" not in content and "results" in content if reading.scores is None else reading.scores
    )
    reading.take_scores(document, is_scored)
    if is_scored:
        _read_results(document, reading)
        return
    is_unwrapped = _is_unwrapped(content)
    videos = content if is_unwrapped else parsed(_TruthFile, content, str(document), _OWNER).database
    for key, value in videos.items():
        # MMAction2 keys a video by its file, which has `v_` before its id.
        name = key[2:] if is_unwrapped and key.startswith("v_") and key[2:] not in videos else key
        try:
            _read_video(name, value, f"{document}, video {key}", reading)
        except InputError as error:
            reading.truth.blame(name, error, reading.findings)
