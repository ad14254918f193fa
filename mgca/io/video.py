"""Reading a video's frames by their time."""

from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from heapq import heappop, heappush
from itertools import chain, groupby
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer
from av.video import VideoFrame, VideoStream
from av.video.frame import PictureType
from PIL.Image import Image

from mgca.allowance import usable_cores, usable_threads
from mgca.io.opening import decodable_track, no_frames, numbered_packets, only_picture, open_container
from mgca.io.pictures import picture_to_encode
from mgca.io.timeline import REORDERED, Timeline, timeline_of

_SLACK = 1e-6  # seconds; a frame that starts exactly at a wanted time is the one shown then
_DAMAGED = 30  # packets
_THREADS = 16  # the most that FFmpeg's decoders make use of
# Codecs whose key frames depend on nothing before them.
_RESTARTING = ("h264", "hevc", "mpeg1video", "mpeg2video", "vp8", "vp9", "av1")
_DROPPING = ("h264", "hevc")  # whose decoders can drop the frames that no other refers to
_WORTH_A_RESTART = 4  # packets


@contextmanager
def open_video(
    path: Path, line: Timeline, threads: int | None = None
) -> Iterator[tuple[InputContainer, VideoStream]]:
    with open_container(path) as container:
        stream = decodable_track(path, container, line.track)
        stream.thread_type = "AUTO"
        stream.thread_count = min(_THREADS, threads or usable_threads(usable_cores()))
        yield container, stream


def _decoded(stream: VideoStream, packets: Iterator[av.Packet]) -> Iterator[VideoFrame]:
    """As in a player, the last good picture stands in for a few damaged ones."""
    damaged = 0
    for packet in chain(packets, [None]):
        try:
            yield from stream.decode(packet)
        except av.InvalidDataError:
            if (damaged := damaged + 1) > _DAMAGED:
                raise


def timed_frames(
    container: InputContainer, stream: VideoStream, line: Timeline, first: int = 0, start: int = 0
) -> Iterator[tuple[float, VideoFrame]]:
    """Each frame from packet `start` on, with its seconds from zero. The container is at packet `first`."""
    start = max(start, line.first)
    depth, number, last = 0 if line.exact else REORDERED, start - 1, len(line.times) - 1
    times: list[float] = []
    waiting: deque[VideoFrame] = deque()
    packets = (one for one in numbered_packets(container, stream, first) if (one.pts or 0) >= start)
    for frame in chain(_decoded(stream, packets), [None] * depth):
        if frame is not None:
            number = number + 1 if frame.pts is None else frame.pts
            heappush(times, float(line.times[min(number, last)]))
            waiting.append(frame)
        if waiting and (frame is None or len(waiting) > depth):
            yield heappop(times), waiting.popleft()


def _needed(line: Timeline, wanted: np.ndarray, independent: bool) -> np.ndarray:
    """For each packet, whether the decoder must see it. The first may describe all the others."""
    needed = np.zeros(len(line.times), bool)
    needed[line.first], reached = True, line.first
    starts = wanted if independent else line.starts(wanted)
    for start, stop in sorted(zip(starts.tolist(), wanted.tolist(), strict=True)):
        near = not independent and start - reached <= _WORTH_A_RESTART
        needed[reached if near else start : stop + 1] = True
        reached = max(reached, stop)
    return needed


def _only(
    container: InputContainer, stream: VideoStream, line: Timeline, wanted: np.ndarray
) -> Iterator[VideoFrame]:
    """The frames of the `wanted` packets, among those that they are made from."""
    coder, chosen = stream.codec_context, set(wanted.tolist())
    needed, previous = _needed(line, wanted, coder.codec.intra_only).tolist(), -1
    for packet in numbered_packets(container, stream):
        if (number := packet.pts or 0) >= len(needed):  # the file has grown
            break
        if needed[number] or packet.has_sidedata("new_extradata"):
            if line.codec in _DROPPING:
                coder.skip_frame = "DEFAULT" if number in chosen else "NONREF"
            yield from coder.decode(packet)
            previous = number
        elif number == previous + 1 and not coder.codec.intra_only:
            yield from coder.decode(None)
            coder.flush_buffers()
    yield from coder.decode(None)


def _sparingly(
    path: Path, line: Timeline, times: np.ndarray, side: int | None, threads: int | None
) -> Iterator[Image]:
    """Decodes only what `times` need. It stops early if the stream is not as its packets said."""
    with open_video(path, line, threads) as (container, stream), suppress(av.FFmpegError):
        if not line.exact or not (line.codec in _RESTARTING or stream.codec_context.codec.intra_only):
            return
        wanted, whole = deque((packets := line.on_screen(times)).tolist()), {line.first}
        starts = dict(zip(wanted, line.starts(packets).tolist(), strict=True))
        for frame in _only(container, stream, line, packets):
            if frame.pts is None or frame.is_corrupt or line.times[frame.pts] > line.times[wanted[0]]:
                return
            if frame.pict_type == PictureType.I:
                whole.add(frame.pts)
            if frame.pts == wanted[0]:
                if starts[frame.pts] not in whole:  # a stream that refreshes bit by bit marks key frames too
                    return
                picture = picture_to_encode(frame, stream, side)
                while wanted and wanted[0] == frame.pts:
                    wanted.popleft()
                    yield picture
                if not wanted:
                    return


def _in_one_pass(
    path: Path, line: Timeline, times: np.ndarray, side: int | None, threads: int | None
) -> Iterator[Image]:
    with open_video(path, line, threads) as (container, stream):
        frames = timed_frames(container, stream, line)
        if (shown := next(frames, None)) is None:
            raise no_frames(path)
        upcoming = next(frames, None)
        for time in times:
            while upcoming is not None and upcoming[0] <= time:
                shown, upcoming = upcoming, next(frames, None)
            yield picture_to_encode(shown[1], stream, side)


def still(path: Path, side: int | None = None) -> Image:
    """One of a folder's frames."""
    with open_container(path) as container:
        stream = only_picture(path, container)
        stream.thread_count = 1
        if (frame := next(container.decode(stream), None)) is None:
            raise no_frames(path)
        return picture_to_encode(frame, stream, side)


def frames_at(
    path: Path,
    times: Sequence[float],
    side: int | None = None,
    threads: int | None = None,
    duration: float | None = None,
) -> Iterator[Image]:
    """The upright picture on screen at each of the ascending `times`.

    The first frame also stands for the time before it. `side` is the shorter one that is needed, in pixels.
    Frames that carry no times are spread over `duration`.
    """
    line, wanted, done = timeline_of(path, duration=duration), np.add(times, _SLACK), 0
    if line.files:
        for number, repeats in groupby(line.on_screen(wanted).tolist()):
            yield from [still(path / line.files[number], side)] * len(list(repeats))
    elif len(wanted):
        for picture in _sparingly(path, line, wanted, side, threads):
            done += 1
            yield picture
        if done < len(wanted):
            yield from _in_one_pass(path, line, wanted[done:], side, threads)


def decode_all(path: Path) -> int:
    """Refuses a video that is damaged anywhere. Returns the number of its frames."""
    if (line := timeline_of(path, duration=1)).files:
        return sum(bool(still(path / name, side=2)) for name in line.files)
    next(_in_one_pass(path, line, np.array([np.inf]), 2, None))
    return int(line.shown.sum())
