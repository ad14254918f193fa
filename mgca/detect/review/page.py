"""Builds the review page as one HTML file, and finds or makes video files that a browser can play."""

import hashlib
import json
import os
import shlex
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

import jinja2

from mgca.data.video_files import PREVIEWS
from mgca.detect.answers import Answer
from mgca.detect.clips import cut
from mgca.detect.videos import printable_path
from mgca.errors import Guard, InputError
from mgca.io.files import file_state, read_text
from mgca.io.timeline import read_timeline
from mgca.progress import progress_bar

_SCRIPTS = ("text.js", "work.js", "annotations.js", "player.js", "timeline.js", "labels.js", "page.js")
_SLIDER_RANGE = 4  # For its slider, the page holds detections down to a quarter of the threshold.
_BROWSER_CONTAINERS = ("mov", "matroska")
_PREVIEW_SIDE = 480  # pixels


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:20]


def link_to(video: Path, document: Path) -> str:
    """Return the video's URL, relative to the document."""
    relative = Path(os.path.relpath(video.resolve(), document.resolve().parent))
    return "./" + quote(os.fsencode(relative.as_posix()))


@dataclass(frozen=True)
class PlayableVideo:
    file: Path
    codec: str = ""
    origin: float = 0  # the file's own timestamp at our time zero, in seconds

    @classmethod
    def of(cls, video: Path, duration: float, page: Path) -> "PlayableVideo":
        """Use the video itself, or write a small copy beside `page` if browsers cannot open its container."""
        with suppress(InputError, OSError):  # The page itself explains a video that does not play.
            timeline = read_timeline(video, duration=duration)
            if timeline.container in _BROWSER_CONTAINERS and len(timeline.pieces) == 1 and not timeline.first:
                return cls(video, timeline.codec, timeline.pieces[0].origin)
            copy = page.with_suffix(PREVIEWS) / f"{_digest([file_state(video), duration])}.mp4"
            if not copy.exists():
                with progress_bar(f"Copying {video.name} for a browser", 1, "video") as bar:
                    cut(video, duration, 0, timeline.duration, copy, _PREVIEW_SIDE)
                    bar.update()
            return cls(copy, "h264")
        return cls(video)


def saved_name(name: str, video: Path) -> str:
    """Return the video's name in the annotations that the page saves, where it keeps its suffix."""
    if not name.endswith(printable_path(video.name)):
        name += printable_path(video.suffix)
    # The annotation reader strips a leading space, but not one after the optional prefix `v_`.
    return f"v_{name}" if name[0].isspace() else name


def _video_data(name: str, answer: Answer, threshold: float, top: int) -> dict[str, object]:
    """The browser stores edits under `key` and each detection's `id`, so neither depends on the threshold."""
    detections = [
        {"id": rank, "label": row.label, "start": row.start, "end": row.end, "score": row.score}
        for rank, row in enumerate(answer.detections)
        if row.score >= threshold / _SLIDER_RANGE
    ]
    if top:
        detections = detections[: top * _SLIDER_RANGE]
    spans = [(row.label, round(row.start, 2), round(row.end, 2)) for row in answer.detections]
    source = shlex.quote(f"./{printable_path(answer.video.name)}")
    return {
        "name": name,
        "savedAs": saved_name(name, answer.video),
        "key": _digest([str(answer.video.absolute()), answer.duration, spans]),
        "duration": answer.duration,
        "detections": detections,
        "beyondTop": max(0, sum(row.score >= threshold for row in answer.detections) - len(detections)),
        "conversion": f"ffmpeg -i {source} -c:v libx264 -pix_fmt yuv420p playable.mp4",
    }


def review_page(answers: Mapping[str, Answer], page: Path, threshold: float, top: int, guard: Guard) -> str:
    """Return the page's HTML. Videos with a score close to the threshold are listed first."""

    def margin(name: str) -> float:
        return min((abs(row.score - threshold) for row in answers[name].detections), default=1)

    def asset(name: str) -> str:
        return read_text(Path(__file__).with_name(name))

    videos = []
    for name in sorted(answers, key=margin):
        answer = answers[name]
        playable = PlayableVideo(answer.video)
        with guard(answer.video):
            playable = PlayableVideo.of(answer.video, answer.duration, page)
        playback = {"link": link_to(playable.file, page), "codec": playable.codec, "origin": playable.origin}
        videos.append(_video_data(name, answer, threshold, top) | playback)
    classes = sorted({row.label for answer in answers.values() for row in answer.detections})
    key = _digest(sorted(str(video["key"]) for video in videos))
    return jinja2.Template(asset("page.html"), autoescape=True).render(
        style=asset("page.css"),
        script="\n".join(map(asset, _SCRIPTS)),
        data={"key": key, "threshold": threshold, "classes": classes, "videos": videos},
    )
