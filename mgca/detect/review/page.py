"""The page as one file: its template, with the style, the scripts and the detections inlined."""

import hashlib
import json
import shlex
from collections.abc import Callable, Mapping
from pathlib import Path

import jinja2

from mgca.detect.api import Answer
from mgca.detect.footage import Footage
from mgca.detect.naming import as_text, saved_name
from mgca.errors import Guard
from mgca.io.files import read_text

_SCRIPTS = ("text.js", "work.js", "annotations.js", "player.js", "timeline.js", "labels.js", "page.js")
_BELOW_THE_CUT = 4  # the page also holds detections down to a quarter of the cut, for its slider


def _source(name: str) -> str:
    return read_text(Path(__file__).with_name(name))


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:20]


def _sureness(answer: Answer, cut: float) -> float:
    """How far from the cut the nearest score is, on either side."""
    return min((abs(one.score - cut) for one in answer.detections), default=1)


def _described(answer: Answer, cut: float, top: int) -> dict[str, object]:
    """A detection's `id` is its rank, and `key` names the stored work: neither depends on the cut."""
    held = [
        {"id": rank, "label": one.label, "start": one.start, "end": one.end, "score": one.score}
        for rank, one in enumerate(answer.detections)
        if one.score >= cut / _BELOW_THE_CUT
    ][: top * _BELOW_THE_CUT or None]
    found = [(one.label, round(one.start, 2), round(one.end, 2)) for one in answer.detections]
    file = as_text(answer.video.name)
    return {
        "key": _digest([str(answer.video.absolute()), answer.duration, found]),
        "duration": answer.duration,
        "detections": held,
        "beyondTop": max(0, sum(one.score >= cut for one in answer.detections) - len(held)),
        "conversion": f"ffmpeg -i {shlex.quote(f'./{file}')} -c:v libx264 -pix_fmt yuv420p playable.mp4",
    }


def review_page(
    answers: Mapping[str, Answer], page: Path, link: Callable[[Path], str], cut: float, top: int, guard: Guard
) -> str:
    """`answers` are uncut, and `link` gives a file's address as seen from the `page`."""

    def played(answer: Answer) -> dict[str, object]:
        footage = Footage(answer.video, "", 0)
        with guard(answer.video):
            footage = Footage.of(answer.video, answer.duration, page)
        return {"link": link(footage.file), "codec": footage.codec, "origin": footage.origin}

    videos = [
        {
            "name": name,
            "savedAs": saved_name(name, answer.video),
            **played(answer),
            **_described(answer, cut, top),
        }
        for name, answer in sorted(answers.items(), key=lambda pair: _sureness(pair[1], cut))
    ]
    classes = sorted({one.label for answer in answers.values() for one in answer.detections})
    key = _digest(sorted(str(video["key"]) for video in videos))
    return jinja2.Template(_source("page.html"), autoescape=True).render(
        style=_source("page.css"),
        script="\n".join(map(_source, _SCRIPTS)),
        data={"key": key, "cut": cut, "classes": classes, "videos": videos},
    )
