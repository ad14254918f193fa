"""Draws the paper's Figure 3: each video's frames above timelines of its instances and detections.

The figure is a stack of horizontal bands of equal width.
"""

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
_LEFT, _WIDTH, _RIGHT = 130, 900, 20  # the pixels of the titles, the timeline and the right margin
_FRAME_HEIGHT, _LANE_HEIGHT = 80, 24
_COLOURS = ("#8cc0dc", "#f4d48c", "#8cd3c0", "#ecb78c", "#e8c3d7", "#b3ddf5", "#cbbda2", "#c2c2c2", "#bca8d2")


def pick_videos(evaluator: Evaluator, count: int) -> list[int]:
    """Pick half of the videos with a novel instance and half without, each spread evenly over the list.

    The choice ignores the detections, so every experiment shows the same videos.
    """
    novel = evaluator.tested_videos("zs")
    base = np.setdiff1d(evaluator.truth("ov").video, novel)
    from_base = min(len(base), max(count // 2, count - len(novel)))
    from_novel = min(len(novel), count - from_base)
    return [
        int(videos[len(videos) * (2 * index + 1) // (2 * wanted)])
        for videos, wanted in ((novel, from_novel), (base, from_base))
        for index in range(wanted)
    ]


@cache
def _font() -> ImageFont.FreeTypeFont:
    """Load Matplotlib's font, since Pillow's lacks most letters beyond English."""
    file = distribution("matplotlib").locate_file("matplotlib/mpl-data/fonts/ttf/DejaVuSans.ttf")
    return ImageFont.truetype(str(file), 12)


def _box(text: str, width: int, colour: str = "white") -> Image.Image:
    """Draw a line of text, which is clipped where the box ends."""
    box = Image.new("RGB", (max(width, 1), _LANE_HEIGHT - 2), colour)
    ImageDraw.Draw(box).text((3, box.height / 2), " ".join(text.split()), "black", _font(), "lm")
    return box


def _band(height: int, title: str = "", title_width: int = _LEFT) -> Image.Image:
    band = Image.new("RGB", (_LEFT + _WIDTH + _RIGHT, height), "white")
    band.paste(_box(title, title_width))
    return band


def _x(seconds: float, video: Video) -> int:
    return _LEFT + round(_WIDTH * seconds / video.duration)


def _frames(video: Video) -> Image.Image:
    band, width = _band(_FRAME_HEIGHT + 4), _WIDTH // _FRAMES
    middles = [video.start + (index + 0.5) * video.duration / _FRAMES for index in range(_FRAMES)]
    for index, frame in enumerate(frames_at(Path(str(video.path)), middles, duration=video.whole_duration)):
        band.paste(frame.resize((width, _FRAME_HEIGHT)), (_LEFT + index * width, 0))
    return band


def _track(
    title: str, segments: Segments, video: Video, names: Sequence[str], labels: list[int], scored: bool
) -> Image.Image:
    """Draw segments on a timeline, overlapping ones in separate lanes. `labels` sets the colours' order."""
    segment_lanes = lanes(segments.start, segments.end)
    band = _band(_LANE_HEIGHT * (max(segment_lanes, default=0) + 1) + 6, title)
    for lane, _, label, start, end, score in zip(segment_lanes, *segments.columns(), strict=True):
        text = f"{names[label]} {score:.2f}" if scored else names[label]
        left, right = _x(start, video), _x(end, video)
        colour = _COLOURS[labels.index(label) % len(_COLOURS)]
        band.paste(_box(text, right - left - 1, colour), (left, lane * _LANE_HEIGHT))
    ImageDraw.Draw(band).line((_LEFT, band.height - 4, _LEFT + _WIDTH, band.height - 4), "gray")
    return band


def _axis(video: Video) -> Image.Image:
    band = _band(2 * _LANE_HEIGHT, "seconds")
    draw, min_step = ImageDraw.Draw(band), video.duration / _TICKS
    steps = np.array([1, 2, 5, 10]) * 10 ** np.floor(np.log10(min_step))
    step = steps[steps >= min_step][0]
    for seconds in np.arange(np.ceil(video.start / step) * step, video.start + video.duration, step):
        x = _x(seconds - video.start, video)
        draw.line((x, 0, x, 3), "gray")
        draw.text((x, _LANE_HEIGHT / 2), f"{seconds:g}", "black", _font(), "mm")
    return band


def _panel(video: Video, tracks: Mapping[str, Segments], names: Sequence[str]) -> list[Image.Image]:
    """Draw one video's bands. The first track is the truth, which has no scores."""
    labels = list(dict.fromkeys(label for segments in tracks.values() for label in segments.label))
    bands = [_band(_LANE_HEIGHT, video.title, _WIDTH)]
    if video.path:  # A video that is given as features alone has no frames.
        bands.append(_frames(video))
    for number, (title, segments) in enumerate(tracks.items()):
        bands.append(_track(title, segments, video, names, labels, scored=number > 0))
    return [*bands, _axis(video)]


def draw_timelines(evaluator: Evaluator, rows: Sequence[Row], count: int, path: Path) -> None:
    """Draw `count` videos. Each row shows as many of its best detections as the video has instances."""
    truth, detections = evaluator.truth("ov"), evaluator.detect(row.setup for row in rows)
    names = [f"{name}*" if name in evaluator.split.novel else name for name in evaluator.classes]
    title = f"Split {evaluator.split.number} at {evaluator.split.ratio}% base. A star marks a novel class."
    bands = [_band(2 * _LANE_HEIGHT, title, _WIDTH)]
    for video in pick_videos(evaluator, count):
        instances = truth[truth.video == video]
        tracks = {"ground truth": instances}
        for row in rows:
            found = detections[row.setup][detections[row.setup].video == video]
            tracks[row.name] = found[np.argsort(-found.score, kind="stable")[: len(instances)]]
        bands += _panel(evaluator.videos[video], tracks, names)
    with atomically(path) as partial:
        Image.fromarray(np.vstack([np.asarray(band) for band in bands])).save(partial, "PNG")
