"""Reading video files by timestamp. Zero is the earliest timestamp of any sound or picture track."""

from collections import Counter, deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from heapq import heappop, heappush
from itertools import chain, islice
from pathlib import Path

import av
from av.container import InputContainer
from av.stream import Disposition
from av.video import VideoFrame, VideoStream
from PIL.Image import Image

from mgca.allowance import usable_cores, usable_threads
from mgca.errors import InputError
from mgca.io.containers import ends_in_zeros, missing_bytes
from mgca.io.pictures import upright_picture
from mgca.limits import PIXELS, require_short

# Containers that hold their own pictures: a playlist under a video's name could open other files.
_FORMATS = {"format_whitelist": "mov,matroska,avi", "protocol_whitelist": "file"}
_SLACK = 1e-6  # seconds; a frame that starts exactly at a wanted time is the one shown then
_LONE_FRAME = 0.04  # seconds, for a video of one frame that states no length
_DAMAGED = 30  # packets
REORDERED = 16  # the most frames by which H.264 reorders
_PRIMING = 0.05  # seconds; a sound encoder's padding, such as AAC's 2,112 samples, is shorter
_THREADS = 16  # the most that FFmpeg's decoders make use of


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


def _open(path: Path) -> InputContainer:
    return av.open(str(path.absolute()), options=_FORMATS, metadata_errors="ignore")


def _pictures(container: InputContainer) -> list[VideoStream]:
    return [one for one in container.streams.video if Disposition.attached_pic not in one.disposition]


def _moving_track(path: Path) -> int:
    """Which of `_pictures` is the video: the first of more than one frame. A cover is not always marked."""
    with _open(path) as container:
        if not (tracks := [one.index for one in _pictures(container)]):
            raise InputError(f"{path} has no video track. Replace or remove the file.")
        frames: Counter[int] = Counter()
        for packet in container.demux(_pictures(container)):
            frames[packet.stream.index] += bool(packet.size)
            if frames[tracks[0]] > 1:
                break
        moving = [place for place, track in enumerate(tracks) if frames[track] > 1]
        if not moving and frames.total() and container.streams.audio:
            raise InputError(
                f"{path} has no video track, only sound and a cover. Replace or remove the file."
            )
        return min(moving, default=0)


@contextmanager
def open_video(path: Path) -> Iterator[tuple[InputContainer, VideoStream]]:
    try:
        track = _moving_track(path)
        with _open(path) as container:
            _require_sane_size(path, stream := _pictures(container)[track])
            yield container, stream
    except av.FFmpegError as error:
        raise InputError(
            f"{path} cannot be read as video ({error.strerror}). Replace it, or convert it to MP4, MOV, MKV, "
            "WebM or AVI."
        ) from None


def no_frames(path: Path) -> InputError:
    return InputError(f"{path} holds no frames. Replace or remove the file.")


def picture_lead(container: InputContainer, stream: VideoStream, first: float) -> float:
    """Seconds from zero to the first picture, whose timestamp is `first`.

    FFmpeg's `start_time` has edit lists applied. A sound that leads only by its padding does not count.
    """
    starts = [
        float(one.start_time * one.time_base)
        for one in (*container.streams.audio, *_pictures(container))
        if one.start_time is not None and one.time_base
    ]
    lead = first - min(starts, default=first)
    if container.format.name == "avi":  # where frames may be reordered, FFmpeg stamps each as the next
        lead -= 1 / float(stream.guessed_rate or 25)
    return lead if lead > _PRIMING else 0.0


def packet_spans(container: InputContainer, stream: VideoStream) -> Iterator[tuple[int, int]]:
    """The start and length of each frame that is shown, in ticks and in the order of decoding."""
    for packet in container.demux(stream):
        if (start := packet.dts if packet.pts is None else packet.pts) is not None and not packet.is_discard:
            yield start, packet.duration or 0


def picture_start(path: Path) -> float:
    """Seconds from zero to the first frame."""
    with open_video(path) as (container, stream):
        if (
            not (spans := list(islice(packet_spans(container, stream), REORDERED)))
            or stream.time_base is None
        ):
            raise no_frames(path)
        return picture_lead(container, stream, float(min(spans)[0] * stream.time_base))


def measure_video(path: Path) -> tuple[float, int]:
    """Seconds from zero to the end of the last frame, and the number of frames.

    Both come from the packets, since headers can be wrong.
    """
    with open_video(path) as (container, stream):
        if missing := missing_bytes(path):
            raise InputError(f"{path} is cut short: its last {missing:,} bytes are missing. Copy it again.")
        require_short(
            stated := ((container.duration or 0) - (container.start_time or 0)) / av.time_base, path
        )
        spans = sorted(packet_spans(container, stream))
        if not spans or stream.time_base is None:
            raise no_frames(path)
        (first, _), (last, length) = spans[0], spans[-1]
        ticks = last - first + (length or (last - first) / max(1, len(spans) - 1))
        lead = picture_lead(container, stream, float(first * stream.time_base))
        require_short(seconds := lead + (float(ticks * stream.time_base) or _LONE_FRAME), path)
        if (seconds < stated - 1 or len(spans) < 0.9 * stream.frames) and ends_in_zeros(path):
            raise InputError(f"{path} is cut short: it ends in zeros after {seconds:.1f} s. Copy it again.")
        return seconds, len(spans)


def _decoded(container: InputContainer, stream: VideoStream) -> Iterator[VideoFrame]:
    """As in a player, the last good picture stands in for a few damaged ones."""
    damaged = 0
    for packet in container.demux(stream):
        try:
            yield from stream.decode(packet)
        except av.InvalidDataError:
            if (damaged := damaged + 1) > _DAMAGED:
                raise


def timed_frames(container: InputContainer, stream: VideoStream) -> Iterator[tuple[float, VideoFrame]]:
    """Each frame with its seconds from zero.

    AVI stamps frames in the order of decoding, so there the stamps are put back in the order of showing.
    """
    depth = REORDERED if container.format.name == "avi" else 0
    stamps: list[float] = []
    waiting: deque[VideoFrame] = deque()
    origin, latest = None, 0.0
    for frame in chain(_decoded(container, stream), [None] * depth):
        if frame is not None:
            stamp = latest + 1 / float(stream.guessed_rate or 25) if frame.pts is None else frame.time
            latest = max(latest, stamp)
            heappush(stamps, stamp)
            waiting.append(frame)
        if waiting and (frame is None or len(waiting) > depth):
            origin = stamps[0] - picture_lead(container, stream, stamps[0]) if origin is None else origin
            yield heappop(stamps) - origin, waiting.popleft()


def frames_at(
    path: Path, times: Sequence[float], side: int | None = None, threads: int | None = None
) -> Iterator[Image]:
    """The upright picture on screen at each of the ascending `times`, in one pass over the file.

    The first frame also stands for the time before it. `side` is the pictures' shorter one, in pixels.
    """
    with open_video(path) as (container, stream):
        stream.thread_type = "AUTO"
        stream.thread_count = min(_THREADS, threads or usable_threads(usable_cores()))
        frames = timed_frames(container, stream)
        if (shown := next(frames, None)) is None:
            raise no_frames(path)
        upcoming = next(frames, None)
        for time in times:
            while upcoming is not None and upcoming[0] <= time + _SLACK:
                shown, upcoming = upcoming, next(frames, None)
            yield upright_picture(shown[1], stream, side)
