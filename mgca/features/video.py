"""Reading video files by timestamp. Time zero is the first frame."""

from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from heapq import heappop, heappush
from itertools import chain
from pathlib import Path

import av
from av.container import InputContainer
from av.stream import Disposition
from av.video import VideoFrame, VideoStream
from PIL.Image import Image

from mgca.errors import InputError
from mgca.features.containers import ends_in_zeros, missing_bytes
from mgca.limits import PIXELS, require_short

# Containers that hold their own pictures: a playlist under a video's name could open other files.
_FORMATS = {"format_whitelist": "mov,matroska,avi", "protocol_whitelist": "file"}
_SLACK = 1e-6  # seconds; a frame that starts exactly at a wanted time is the one shown then
_LONE_FRAME = 0.04  # seconds, for a video of one frame that states no length
_DAMAGED = 30  # packets
_REORDERED = 16  # the most frames by which H.264 reorders


def _require_sane_size(path: Path, stream: VideoStream) -> None:
    if stream.codec_context is None:
        raise InputError(f"{path} has a codec that cannot be decoded. Convert it to H.264.")
    width = round(stream.width * max(1, stream.sample_aspect_ratio or 1))
    if width * stream.height > PIXELS:
        raise InputError(
            f"{path} has frames of {width} × {stream.height}, and the limit is {PIXELS:,} pixels. "
            "Scale it down."
        )
    stream.codec_context.options = {"max_pixels": str(2 * PIXELS)}  # later frames may grow; rows are padded


@contextmanager
def _opened(path: Path) -> Iterator[tuple[InputContainer, VideoStream]]:
    try:
        with av.open(str(path.absolute()), options=_FORMATS, metadata_errors="ignore") as container:
            moving = [
                one for one in container.streams.video if Disposition.attached_pic not in one.disposition
            ]
            if not moving:
                raise InputError(f"{path} has no video track. Replace or remove the file.")
            _require_sane_size(path, moving[0])
            yield container, moving[0]
    except av.FFmpegError as error:
        raise InputError(
            f"{path} cannot be read as video ({error.strerror}). Replace it, or convert it to MP4, MOV, MKV, "
            "WebM or AVI."
        ) from None


def _no_frames(path: Path) -> InputError:
    return InputError(f"{path} holds no frames. Replace or remove the file.")


def measure_video(path: Path) -> tuple[float, int]:
    """Seconds from the first frame to the end of the last, and the number of frames.

    Both come from the packets, since headers can be wrong.
    """
    with _opened(path) as (container, stream):
        if missing := missing_bytes(path):
            raise InputError(f"{path} is cut short: its last {missing:,} bytes are missing. Copy it again.")
        require_short(
            stated := ((container.duration or 0) - (container.start_time or 0)) / av.time_base, path
        )
        spans = sorted(
            (start, packet.duration or 0)
            for packet in container.demux(stream)
            if (start := packet.dts if packet.pts is None else packet.pts) is not None
            and not packet.is_discard
        )
        if not spans or stream.time_base is None:
            raise _no_frames(path)
        (first, _), (last, length) = spans[0], spans[-1]
        ticks = last - first + (length or (last - first) / max(1, len(spans) - 1))
        require_short(seconds := float(ticks * stream.time_base), path)
        if (seconds < stated - 1 or len(spans) < 0.9 * stream.frames) and ends_in_zeros(path):
            raise InputError(f"{path} is cut short: it ends in zeros after {seconds:.1f} s. Copy it again.")
        return seconds or _LONE_FRAME, len(spans)


def _decoded(container: InputContainer, stream: VideoStream) -> Iterator[VideoFrame]:
    """As in a player, the last good picture stands in for a few damaged ones."""
    damaged = 0
    for packet in container.demux(stream):
        try:
            yield from stream.decode(packet)
        except av.InvalidDataError:
            if (damaged := damaged + 1) > _DAMAGED:
                raise


def _timed(frames: Iterator[VideoFrame], stream: VideoStream) -> Iterator[tuple[float, VideoFrame]]:
    """Each frame with its seconds from the first.

    AVI stamps frames in the order of decoding, so there the stamps are put back in the order of showing.
    """
    depth = _REORDERED if stream.container.format.name == "avi" else 0
    stamps: list[float] = []
    waiting: deque[VideoFrame] = deque()
    origin, latest = None, 0.0
    for frame in chain(frames, [None] * depth):
        if frame is not None:
            stamp = latest + 1 / float(stream.guessed_rate or 25) if frame.pts is None else frame.time
            latest = max(latest, stamp)
            heappush(stamps, stamp)
            waiting.append(frame)
        if waiting and (frame is None or len(waiting) > depth):
            origin = stamps[0] if origin is None else origin
            yield heappop(stamps) - origin, waiting.popleft()


def _upright(frame: VideoFrame, stream: VideoStream) -> Image:
    picture = frame.to_image()
    if (pixel_shape := stream.sample_aspect_ratio) and pixel_shape != 1:
        picture = picture.resize((max(1, round(picture.width * pixel_shape)), picture.height))
    return picture.rotate(frame.rotation, expand=True)


def frames_at(path: Path, times: Sequence[float]) -> Iterator[Image]:
    """The upright picture on screen at each of the ascending `times`, in one pass over the file."""
    with _opened(path) as (container, stream):
        stream.thread_type = "AUTO"
        frames = _timed(_decoded(container, stream), stream)
        if (shown := next(frames, None)) is None:
            raise _no_frames(path)
        upcoming = next(frames, None)
        for time in times:
            while upcoming is not None and upcoming[0] <= time + _SLACK:
                shown, upcoming = upcoming, next(frames, None)
            yield _upright(shown[1], stream)
