"""Figure 3: a video's frames over timelines of its true instances and of each row's detections."""

from collections.abc import Mapping, Sequence
from functools import cache
from importlib.metadata import distribution
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from mgca.config.tables import Row
from mgca.data.dataset import Video
from mgca.io.files import atomically
from mgca.io.video import frames_at
from mgca.scoring.evaluator import Evaluator
from mgca.segments import Segments, lanes

_FRAMES, _TICKS = 10, 10
_LEFT, _SPAN, _RIGHT, _STRIP, _LANE = 130, 900, 20, 80, 24  # pixels
_COLOURS = ("#8cc0dc", "#f4d48c", "#8cd3c0", "#ecb78c", "#e8c3d7", "#b3ddf5", "#cbbda2", "#c2c2c2", "#bca8d2")


def pick_videos(evaluator: Evaluator, count: int) -> list[int]:
    """Half with a novel instance and half with base ones alone, each spread evenly over the list of videos.

    The rule looks at no detection, so it cannot flatter, and every experiment shows the same videos.
    """
    novel = evaluator.tested_videos("zs")
    base = np.setdiff1d(evaluator.truth("ov").video, novel)
    from_base = min(len(base), max(count // 2, count - len(novel)))
    return [
        int(videos[len(videos) * (2 * place + 1) // (2 * wanted)])
        for videos, wanted in ((novel, min(len(novel), count - from_base)), (base, from_base))
        for place in range(wanted)
    ]


@cache
def _font() -> ImageFont.FreeTypeFont:
    """Pillow's own font lacks most letters beyond English."""
    file = distribution("matplotlib").locate_file("matplotlib/mpl-data/fonts/ttf/DejaVuSans.ttf")
    return ImageFont.truetype(str(file), 12)


def _box(text: str, width: int, colour: str = "white") -> Image.Image:
    """A line of text, cut off where the box ends."""
    box = Image.new("RGB", (max(width, 1), _LANE - 2), colour)
    ImageDraw.Draw(box).text((3, box.height / 2), " ".join(text.split()), "black", _font(), "lm")
    return box


def _band(height: int, title: str = "", room: int = _LEFT) -> Image.Image:
    band = Image.new("RGB", (_LEFT + _SPAN + _RIGHT, height), "white")
    band.paste(_box(title, room))
    return band


def _x(seconds: float, video: Video) -> int:
    return _LEFT + round(_SPAN * seconds / video.duration)


def _frames(video: Video) -> Image.Image:
    band, width = _band(_STRIP + 4), _SPAN // _FRAMES
    middles = [video.start + (place + 0.5) * video.duration / _FRAMES for place in range(_FRAMES)]
    for place, picture in enumerate(frames_at(Path(str(video.path)), middles, duration=video.whole_duration)):
        band.paste(picture.resize((width, _STRIP)), (_LEFT + place * width, 0))
    return band


def _track(
    title: str, segments: Segments, video: Video, names: Sequence[str], labels: list[int], scored: bool
) -> Image.Image:
    places = lanes(segments.start, segments.end)
    band = _band(_LANE * (max(places, default=0) + 1) + 6, title)
    for lane, (_, label, start, end, score) in zip(
        places, zip(*segments.columns(), strict=True), strict=True
    ):
        text = f"{names[label]} {score:.2f}" if scored else names[label]
        left, right = _x(start, video), _x(end, video)
        colour = _COLOURS[labels.index(label) % len(_COLOURS)]
        band.paste(_box(text, right - left - 1, colour), (left, lane * _LANE))
    ImageDraw.Draw(band).line((_LEFT, band.height - 4, _LEFT + _SPAN, band.height - 4), "gray")
    return band


def _axis(video: Video) -> Image.Image:
    band = _band(2 * _LANE, "seconds")
    draw, least = ImageDraw.Draw(band), video.duration / _TICKS
    steps = np.array([1, 2, 5, 10]) * 10 ** np.floor(np.log10(least))
    step = steps[steps >= least][0]
    for seconds in np.arange(np.ceil(video.start / step) * step, video.start + video.duration, step):
        draw.line((x := _x(seconds - video.start, video), 0, x, 3), "gray")
        draw.text((x, _LANE / 2), f"{seconds:g}", "black", _font(), "mm")
    return band


def _panel(video: Video, tracks: Mapping[str, Segments], names: Sequence[str]) -> list[Image.Image]:
    """The first track is the truth, which has no scores. A video given as features alone has no frames."""
    labels = list(dict.fromkeys(label for segments in tracks.values() for label in segments.label))
    bands = [_band(_LANE, video.title, _SPAN)]
    if video.path:
        bands.append(_frames(video))
    for number, (title, segments) in enumerate(tracks.items()):
        bands.append(_track(title, segments, video, names, labels, scored=number > 0))
    return [*bands, _axis(video)]


def draw_timelines(evaluator: Evaluator, rows: Sequence[Row], count: int, path: Path) -> None:
    """Each row shows its best detections: as many as the video has true instances."""
    truth, detections = evaluator.truth("ov"), evaluator.detect(row.setup for row in rows)
    names = [f"{name}*" if name in evaluator.split.novel else name for name in evaluator.classes]
    title = f"Split {evaluator.split.number} at {evaluator.split.ratio}% base. A star marks a novel class."
    bands = [_band(2 * _LANE, title, _SPAN)]
    for video in pick_videos(evaluator, count):
        tracks = {"ground truth": (true := truth[truth.video == video])}
        for row in rows:
            found = detections[row.setup]
            own = found[found.video == video]
            tracks[row.name] = own[np.argsort(-own.score, kind="stable")[: len(true)]]
        bands += _panel(evaluator.videos[video], tracks, names)
    with atomically(path) as partial:
        Image.fromarray(np.vstack([np.asarray(band) for band in bands])).save(partial, "PNG")
