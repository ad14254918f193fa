"""ActivityNet's JSON: true segments under `database` or with no wrapper, and detections under `results`."""

from typing import Annotated, Any

from pydantic import AliasChoices, BaseModel, Field, FiniteFloat

from mgca.data.documents import Document, parsed
from mgca.data.entries import Entry, Listing
from mgca.data.formats.reading import Reading

NAME = "ActivityNet's JSON"
_OWNER = "ActivityNet"
_Positive = Annotated[FiniteFloat, Field(gt=0)]


class _Instance(BaseModel, coerce_numbers_to_str=True, str_strip_whitespace=True):
    label: Annotated[str, Field(min_length=1)]
    segment: tuple[FiniteFloat, FiniteFloat]
    label_id: Any = None


class _Detection(_Instance):
    score: FiniteFloat


class _Member(BaseModel):
    subset: str | None = None


class _Video(_Member):
    duration: _Positive | None = Field(None, validation_alias=AliasChoices("duration", "duration_second"))
    fps: _Positive | None = None  # ActionFormer's dialect
    frame: _Positive | None = None  # OpenTAD's: the number of frames
    annotations: list[Any] | None = None


class _TruthFile(BaseModel):
    database: dict[str, Any]


class _ResultsFile(BaseModel):
    results: dict[str, list[_Detection]]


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
    truth, subset = reading.truth, (parsed(_Member, value, place, _OWNER).subset or "").strip().casefold()
    reading.list_video(name, Listing(place, subset or None))
    video = parsed(_Video, value, place, _OWNER)
    fps = video.fps or (video.frame and video.duration and video.frame / video.duration)
    reading.list_video(name, Listing(place, None, video.duration, fps))
    for number, annotation in enumerate(video.annotations or [], 1):
        with truth.reading(name, reading.findings):
            one = parsed(_Instance, annotation, within := f"{place}, annotation {number}", _OWNER)
            label_id = None if one.label_id is None else str(one.label_id)
            truth.entries.append(Entry(within, name, one.label, *one.segment, label_id=label_id))


def read(document: Document, reading: Reading) -> None:
    content = document.json
    is_scored = (
        "database" not in content and "results" in content if reading.scores is None else reading.scores
    )
    reading.take_scores(document, is_scored)
    if is_scored:
        for name, found in parsed(_ResultsFile, content, str(document), _OWNER).results.items():
            reading.list_video(name, Listing(place := f"{document}, video {name}"))
            reading.truth.entries.extend(Entry(place, name, d.label, *d.segment, d.score) for d in found)
        return
    is_unwrapped = _is_unwrapped(content)
    videos = content if is_unwrapped else parsed(_TruthFile, content, str(document), _OWNER).database
    for key, value in videos.items():
        # MMAction2 keys a video by its file, which has `v_` before its id.
        name = key[2:] if is_unwrapped and key.startswith("v_") and key[2:] not in videos else key
        with reading.truth.reading(name, reading.findings):
            _read_video(name, value, f"{document}, video {key}", reading)
