"""Decode the frames that a video shows at given times.

Where the codec allows it, only the packets that those frames depend on are decoded. Otherwise the whole
video is. Both ways give the same pictures.
"""

import hashlib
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
from av.video.reformatter import VideoReformatter
from PIL.Image import Image

from mgca.io.containers import (
    decodable_track,
    no_frames_error,
    numbered_packets,
    open_container,
    picture_track,
)
from mgca.io.frame_folder import numbered_frames
from mgca.io.pictures import Frame
from mgca.io.storage import file_digest
from mgca.io.timeline import MAX_REORDERED_FRAMES, Timeline, read_timeline
from mgca.resources import usable_threads

_EPSILON = 1e-6  # Adding these seconds to a time selects a frame that starts exactly then.
_MAX_DAMAGED_PACKETS = 30
_MAX_THREADS = 16  # FFmpeg's decoders use no more than this.
_RESTARTABLE_CODECS = ("h264", "hevc", "mpeg1video", "mpeg2video", "vp8", "vp9", "av1")  # at any key frame


@contextmanager
def open_video(
    path: Path, timeline: Timeline, threads: int | None = None
) -> Iterator[tuple[InputContainer, VideoStream]]:
    with open_container(path, timeline.probing) as container:
        stream = decodable_track(path, container, timeline.track)
        stream.thread_type = "AUTO"
        stream.thread_count = min(_MAX_THREADS, threads or usable_threads())
        yield container, stream


def _decode(stream: VideoStream, packets: Iterator[av.Packet]) -> Iterator[VideoFrame]:
    """Decode the packets. Skip a few damaged ones, as a player does, but fail if there are many."""
    damaged = 0
    for packet in chain(packets, [None]):
        try:
            yield from stream.decode(packet)
        except av.InvalidDataError:
            damaged += 1
            if damaged > _MAX_DAMAGED_PACKETS:
                raise


def timed_frames(
    container: InputContainer, stream: VideoStream, timeline: Timeline, first: int = 0, start: int = 0
) -> Iterator[tuple[float, VideoFrame]]:
    """Yield the time and the frame for each packet from `start` on. The container is at packet `first`."""
    start = max(start, timeline.first)
    packets = (packet for packet in numbered_packets(container, stream, first) if (packet.pts or 0) >= start)
    # If the times may be in decoding order, hold some frames back, and give each the earliest time left.
    delay = 0 if timeline.exact else MAX_REORDERED_FRAMES
    times: list[float] = []
    waiting: deque[VideoFrame] = deque()
    index, last_index = start - 1, len(timeline.times) - 1
    for frame in _decode(stream, packets):
        index = index + 1 if frame.pts is None else frame.pts
        heappush(times, float(timeline.times[min(index, last_index)]))
        waiting.append(frame)
        if len(waiting) > delay:
            yield heappop(times), waiting.popleft()
    yield from zip(sorted(times), waiting, strict=True)


def _decode_needed(
    container: InputContainer, stream: VideoStream, timeline: Timeline, wanted: np.ndarray
) -> Iterator[VideoFrame]:
    """Yield the frames of the `wanted` packets, and the frames that those depend on."""
    decoder, wanted_set = stream.codec_context, set(wanted.tolist())
    needed = np.zeros(len(timeline.times), bool)
    needed[timeline.first] = True  # It may hold the parameters of the whole stream.
    starts = wanted if decoder.codec.intra_only else timeline.key_frames_for(wanted)
    for start, stop in zip(starts, wanted, strict=True):
        needed[start : stop + 1] = True

    previous = -1
    for packet in numbered_packets(container, stream):
        index = packet.pts or 0
        if index >= len(needed):  # The file has grown since it was scanned.
            break
        if needed[index] or packet.has_sidedata("new_extradata"):
            if timeline.codec in ("h264", "hevc"):  # These decoders can drop frames that no other refers to.
                decoder.skip_frame = "DEFAULT" if index in wanted_set else "NONREF"
            yield from decoder.decode(packet)
            previous = index
        elif index == previous + 1 and not decoder.codec.intra_only:
            yield from decoder.decode(None)  # Packets are about to be skipped, so restart the decoder.
            decoder.flush_buffers()
    yield from decoder.decode(None)


def _read_sparsely(path: Path, timeline: Timeline, times: np.ndarray, threads: int | None) -> Iterator[Frame]:
    """Yield the frame at each time, skipping packets. Stop early at any sign that skipping is unsafe."""
    scaler = VideoReformatter()
    with open_video(path, timeline, threads) as (container, stream), suppress(av.FFmpegError):
        can_restart = timeline.codec in _RESTARTABLE_CODECS or stream.codec_context.codec.intra_only
        if not timeline.exact or not can_restart:
            return
        packets = timeline.on_screen(times)
        wanted, intra_frames = deque(packets.tolist()), {timeline.first}
        key_frames = dict(zip(wanted, timeline.key_frames_for(packets).tolist(), strict=True))
        for frame in _decode_needed(container, stream, timeline, packets):
            if frame.pts is None or frame.is_corrupt or timeline.times[frame.pts] > timeline.times[wanted[0]]:
                return
            if frame.pict_type == PictureType.I:
                intra_frames.add(frame.pts)
            if frame.pts == wanted[0]:
                if key_frames[frame.pts] not in intra_frames:  # With intra refresh, key frames are partial.
                    return
                while wanted and wanted[0] == frame.pts:
                    wanted.popleft()
                    yield Frame(frame, stream, float(timeline.times[frame.pts]), scaler)
                if not wanted:
                    return


def _read_densely(path: Path, timeline: Timeline, times: np.ndarray, threads: int | None) -> Iterator[Frame]:
    """Yield the frame at each time, decoding every frame up to the last of them."""
    scaler = VideoReformatter()
    with open_video(path, timeline, threads) as (container, stream):
        frames = timed_frames(container, stream, timeline)
        current, upcoming = next(frames, None), next(frames, None)
        if current is None:
            raise no_frames_error(path)
        for time in times:
            while upcoming is not None and upcoming[0] <= time:
                current, upcoming = upcoming, next(frames, None)
            yield Frame(current[1], stream, current[0], scaler)


@contextmanager
def _open_picture(path: Path, time: float = 0) -> Iterator[Frame]:
    with open_container(path) as container:
        stream = picture_track(path, container)
        stream.thread_count = 1
        decoded = next(container.decode(stream), None)
        if decoded is None:
            raise no_frames_error(path)
        yield Frame(decoded, stream, time, VideoReformatter())


def read_picture(path: Path, side: int | None = None) -> Image:
    """Read one picture from a folder of frames."""
    with _open_picture(path) as frame:
        return frame.picture(side)


def read_frames(
    path: Path, times: Sequence[float], threads: int | None = None, duration: float | None = None
) -> Iterator[Frame]:
    """Yield the frame that is on screen at each of the ascending `times`.

    Frames without timestamps are spread over `duration`.
    """
    timeline, wanted = read_timeline(path, duration=duration), np.add(times, _EPSILON)
    if timeline.files:
        for index, repeats in groupby(timeline.on_screen(wanted).tolist()):
            with _open_picture(path / timeline.files[index], float(timeline.times[index])) as frame:
                yield from (frame for _ in repeats)
    elif len(wanted):
        done = 0
        for frame in _read_sparsely(path, timeline, wanted, threads):
            done += 1
            yield frame
        if done < len(wanted):
            yield from _read_densely(path, timeline, wanted[done:], threads)


def frames_at(
    path: Path,
    times: Sequence[float],
    side: int | None = None,
    threads: int | None = None,
    duration: float | None = None,
) -> Iterator[Image]:
    """Like `read_frames`, but yield upright pictures. The caller needs `side` pixels of the shorter side."""
    return (frame.picture(side) for frame in read_frames(path, times, threads, duration))


def decode_all(path: Path) -> int:
    """Decode the whole video, to raise an error if any part is damaged. Return the number of frames."""
    timeline = read_timeline(path, duration=1)
    for name in timeline.files:
        read_picture(path / name, side=2)
    if not timeline.files:
        next(_read_densely(path, timeline, np.array([np.inf]), threads=None))
    return int(timeline.shown.sum())


def video_digest(path: Path) -> str:
    """Return the SHA-256 of a video file, or of the frames' digests if the video is a folder."""
    if not path.is_dir():
        return file_digest(path)
    digests = "".join(file_digest(path / name) for name in numbered_frames(path))
    return hashlib.sha256(digests.encode()).hexdigest()
