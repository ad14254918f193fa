"""Which files `mgca detect` may replace: only its own detections, still as it wrote them."""

import json
import re
from collections.abc import Callable, Collection, Iterable
from pathlib import Path

from mgca.data.documents import Document
from mgca.errors import InputError
from mgca.io.files import read_text
from mgca.scoring.predictions import predictions_as_json

_CELL = r'(?:"(?:[^"]|"")*+"|[^",\n]*)'
_CSV = re.compile(
    rf"video,label,start,end,score\n(?:{_CELL},{_CELL},\d+\.\d{{4}},\d+\.\d{{4}},[\d.e+-]+\n)*+"
)
_VALUE = re.compile(r".* \(\d+\.\d\d\)")
_VTT = re.compile(rf"WEBVTT\n(?:\n[\d:.]+ --> [\d:.]+\n{_VALUE.pattern}\n)*+")


def _is_own_json(text: str) -> bool:
    videos = {
        video: [(one["label"], one["segment"][0], one["segment"][1], one["score"]) for one in found]
        for video, found in json.loads(text)["results"].items()
    }
    return text == predictions_as_json(videos, indent=1)


def _is_own_eaf(text: str) -> bool:
    """ELAN keeps the author when a person saves the file, but adds properties to its header."""
    root = Document(Path("detections.eaf"), text).xml
    return (
        root is not None
        and root.get("AUTHOR") == "mgca"
        and root.find("HEADER/PROPERTY") is None
        and all(_VALUE.fullmatch(value.text or "") for value in root.iter("ANNOTATION_VALUE"))
    )


_IS_OWN: dict[str, Callable[[str], object]] = {
    ".json": _is_own_json,
    ".csv": _CSV.fullmatch,
    ".vtt": _VTT.fullmatch,
    ".eaf": _is_own_eaf,
    ".html": lambda text: "<title>Detected actions</title>" in text,
}


def _holds_detections(path: Path) -> bool:
    try:
        return bool(_IS_OWN[path.suffix.lower()](read_text(path)))
    except (InputError, ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return False


def require_no_input(output: Path, inputs: Collection[Path], fix: str) -> None:
    if output.exists() and (same := [one for one in inputs if one.exists() and one.samefile(output)]):
        raise InputError(f"{output} is the input {same[0]}. {fix}")


def require_replaceable(outputs: Iterable[Path], inputs: Collection[Path]) -> None:
    for output in filter(Path.exists, outputs):
        require_no_input(output, inputs, "Give -o another name.")
        if not output.is_file() or (output.stat().st_size and not _holds_detections(output)):
            raise InputError(
                f"{output} is not as `mgca detect` wrote it, and may hold someone's labels. "
                "Give -o another name, or replace it with --force."
            )
