"""When each frame of a video file is shown. It is read from the packets, since headers can be wrong.

Zero is the earliest timestamp of any sound or picture track.
"""

from array import array
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import chain, pairwise
from math import isnan, nan
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer
from av.video import VideoStream

from mgca.errors import InputError
from mgca.io.containers import ends_in_zeros, missing_bytes
from mgca.io.files import file_state
from mgca.io.frame_folder import numbered_frames
from mgca.io.opening import (
    decodable_track,
    no_frames,
    numbered_packets,
    only_picture,
    open_container,
    packets_of,
    picture_tracks,
)
from mgca.limits import require_short

REORDERED = 16  # the most frames by which H.264 and HEVC reorder
_PRIMING = 0.05  # seconds; a sound encoder's padding, such as AAC's 2,112 samples, is shorter
# Streams that are joined end to end, and the longest pause in each that is taken for a real one, in seconds.
# MPEG asks for a timestamp every 0.7 s.
_JOINABLE = {"mpegts": 1, "mpeg": 1, "flv": 10, "live_flv": 10}
_JITTER = 0.1  # seconds by which a timestamp may step back
_INTERLEAVED = 100  # frames by which sound may be stored before or after its picture
_NO_TIMESTAMPS = 0x80  # FFmpeg's flag of a bare stream
_INTERLACED = (2, 3, 4, 5)  # FFmpeg's orders of fields
_PACKET = np.dtype([(name, float) for name in ("pts", "dts", "length", "place", "size", "key", "discard")])


@dataclass(frozen=True)
class Piece:
    """A stretch of the file whose timestamps run on."""

    place: float  # in bytes
    start: float
    origin: float  # the timestamp that zero would have, in seconds


@dataclass(frozen=True)
class Timeline:
    """The arrays have an entry for each packet of the track, in the order of decoding."""

    container: str
    track: int
    codec: str
    times: np.ndarray  # seconds from zero
    exact: bool  # each time is that packet's own. Otherwise the nth frame to be shown has the nth time
    shown: np.ndarray  # it gives a frame
    keys: np.ndarray  # decoding can start here
    stamps: np.ndarray  # the file's own, in ticks, or NaN
    pieces: list[Piece]
    duration: float
    timed: bool = True  # by the file itself, and not by a rate that was stated
    files: Sequence[str] = ()  # of a folder of frames
    first: int = 0  # the packets before this one refer to frames that the file lacks

    @property
    def fps(self) -> float:
        return int(self.shown.sum()) / (self.duration - float(self.times[self.shown].min()))

    def on_screen(self, times: np.ndarray) -> np.ndarray:
        """The packet for each time. The first frame also stands for the time before it."""
        order = (shown := np.flatnonzero(self.shown))[np.argsort(self.times[shown], kind="stable")]
        return order[np.maximum(0, np.searchsorted(self.times[order], times, "right") - 1)]

    def starts(self, packets: np.ndarray) -> np.ndarray:
        """Where decoding starts for each. A frame that is shown before its key frame needs the one before."""
        keys = np.r_[self.first, np.flatnonzero(self.keys)]
        last = np.searchsorted(keys, packets, "right") - 1
        return keys[np.maximum(0, last - (self.times[packets] < self.times[keys[last]]))]


def _scan(path: Path, container: InputContainer) -> tuple[VideoStream, np.ndarray, np.ndarray]:
    """The video's track, its packets, and of each packet of sound the frames before it and its time.

    The video is the first track of more than one frame, since a cover is not always marked.
    """
    if not (tracks := picture_tracks(container)):
        raise InputError(f"{path} has no video track. Replace or remove the file.")
    sounds = container.streams.audio if container.format.name in _JOINABLE else ()
    rows: dict[int, array[float]] = defaultdict(lambda: array("d"))
    heard, sound_tracks, frames = array("d"), {one.index for one in sounds}, 0
    for one in packets_of(container, [*tracks, *sounds]):
        pts, dts = nan if one.pts is None else one.pts, nan if one.dts is None else one.dts
        if one.stream_index in sound_tracks:
            heard.extend((frames, pts * float(one.time_base or 0)))
        else:
            frames += 1
            row = pts, dts, one.duration or 0, one.pos or 0, one.size, one.is_keyframe, one.is_discard
            rows[one.stream_index].extend(row)
    packets = {one.index: np.frombuffer(rows[one.index], _PACKET) for one in tracks}
    moving = [track for track, own in packets.items() if np.count_nonzero(own["size"]) > 1]
    if not moving and frames and container.streams.audio:
        raise InputError(f"{path} has no video track, only sound and a cover. Replace or remove the file.")
    track = moving[0] if moving else tracks[0].index
    return decodable_track(path, container, track), packets[track], np.array(heard).reshape(-1, 2)


def _filled(stamps: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """A frame without a timestamp follows on the one before it."""
    elapsed = np.cumsum(lengths) - lengths
    if not (known := ~np.isnan(stamps)).any():
        return elapsed
    last = np.maximum.accumulate(np.where(known, np.arange(len(stamps)), known.argmax()))
    return stamps[last] + (elapsed - elapsed[last])


def _jumps(
    kind: str, decoded: np.ndarray, times: np.ndarray, keys: np.ndarray, heard: np.ndarray
) -> list[int]:
    """The packets at which the timestamps start anew."""
    if kind == "mov" or len(times) < 2:  # it stores the steps between timestamps
        return []
    if kind not in _JOINABLE:  # a key frame is shown after all that were decoded before it
        return (np.flatnonzero(keys[1:] & (np.diff(times) < -_JITTER)) + 1).tolist()

    def has_sound(gap: int) -> bool:
        near = heard[slice(*np.searchsorted(heard[:, 0], [gap - _INTERLEAVED, gap + _INTERLEAVED])), 1]
        return bool((np.abs(near - decoded[gap] - steps[gap] / 2) < steps[gap] / 4).any())

    steps = np.diff(decoded)
    breaks = np.flatnonzero((steps < -_JITTER) | (steps > _JOINABLE[kind] + np.median(steps)))
    return [gap + 1 for gap in breaks.tolist() if steps[gap] < 0 or not has_sound(gap)]


def _lead(container: InputContainer, stream: VideoStream, first: float) -> float:
    """Seconds from zero to the first picture, whose timestamp is `first`.

    FFmpeg's `start_time` has edit lists applied. A sound that leads only by its padding does not count.
    """
    starts = [
        float(one.start_time * one.time_base)
        for one in (*container.streams.audio, *picture_tracks(container))
        if one.start_time is not None and one.time_base and one.index != stream.index
    ]
    return lead if (lead := first - min(starts, default=first)) > _PRIMING else 0.0


def _are_fields(times: np.ndarray, rate: float) -> bool:
    """A camcorder may store each half of an interlaced frame in a packet of its own."""
    return len(times) > 1 and abs(np.ptp(times) / (len(times) - 1) * rate - 0.5) < 0.01


def _kind(container: InputContainer) -> str:
    return container.format.name.partition(",")[0]


def _untimed(kind: str, track: int, codec: str, keys: np.ndarray, exact: bool) -> Timeline:
    """At one frame a second, until a rate is stated."""
    times, shown, pieces = np.arange(len(keys), dtype=float), np.ones(len(keys), bool), [Piece(0, 0, 0)]
    return Timeline(
        kind, track, codec, times, exact, shown, keys, times * nan, pieces, len(keys), timed=False
    )


def _timeline(path: Path, container: InputContainer) -> Timeline:
    stream, packets, heard = _scan(path, container)
    kept, kind = packets["discard"] == 0, _kind(container)
    if not (shown := kept & (packets["size"] > 0)).any() or not stream.time_base:
        raise no_frames(path)
    tick, pts, keys = float(stream.time_base), packets["pts"], packets["key"] > 0
    coder, codec = stream.codec_context, stream.codec_context.codec.canonical_name
    is_bare = container.format.flags & _NO_TIMESTAMPS or kind.endswith(("_pipe", "mpjpeg"))
    if len(pts) == 1 and (is_bare or kind in ("gif", "image2")):
        raise InputError(f"{path} is a single picture. Give a video, or a folder of numbered frames.")
    if is_bare and not coder.framerate:
        return _untimed(kind, stream.index, codec, keys, not coder.has_b_frames)
    stamped = kind != "avi" and not np.isnan(pts).any()  # AVI has only an order, whatever FFmpeg makes up
    usual = 1 / float(stream.guessed_rate or 25) / tick
    lengths = np.where(packets["length"] > 0, packets["length"], usual)
    ticks = decoded = _filled(packets["dts"], lengths)
    if stamped:
        ticks = pts
    elif kind != "avi" and not isnan(first := np.fmin.reduce(pts[:REORDERED])):
        ticks = decoded + (first - decoded[0])
    elif kind == "avi" and stream.codec_context.has_b_frames and ticks[:2].tolist() == [0, 2]:
        ticks[0] = 1  # FFmpeg makes room for a sound's padding after the first frame, not before it
    times, pieces, end = np.empty(len(ticks)), list[Piece](), 0.0
    for edges in pairwise([0, *_jumps(kind, decoded * tick, ticks * tick, keys, heard), len(ticks)]):
        if not len(own := np.flatnonzero(kept[part := slice(*edges)]) + part.start):
            times[part] = end
            continue
        first, last = ticks[own].min(), own[ticks[own].argmax()]
        start = end if pieces else _lead(container, stream, first * tick)
        times[part] = start + (ticks[part] - first) * tick
        pieces.append(Piece(packets["place"][part.start], start, first * tick - start))
        length = packets["length"][last] or (ticks[last] - first) / max(1, len(own) - 1) or usual
        end = start + float(round(ticks[last] - first + length) * stream.time_base)
    exact = not coder.has_b_frames or bool(stamped and (np.diff(times) < 0).any())
    if coder.field_order in _INTERLACED and coder.framerate and _are_fields(times, float(coder.framerate)):
        shown[np.argsort(times, kind="stable")[1::2]] = exact = False
    return Timeline(kind, stream.index, codec, times, exact, shown, keys, pts.copy(), pieces, float(end))


def _from_first_frame(path: Path, line: Timeline) -> Timeline:
    """A recording may start between two key frames. Only its decoder can tell which frame comes first."""
    if not (line.shown & (line.times < line.times[key := int(line.keys.argmax())])).any():
        return line
    with open_container(path) as container:
        stream = decodable_track(path, container, line.track)
        for packet in chain(numbered_packets(container, stream), [None]):
            with suppress(av.FFmpegError):
                for frame in stream.decode(packet):
                    shown = line.shown & (line.times >= line.times[number := frame.pts or 0])
                    shown[: (first := min(key, number))] = False
                    return replace(line, shown=shown, first=first)
    raise no_frames(path)


def _of_folder(path: Path) -> Timeline:
    try:
        files = numbered_frames(path)
    except OSError as error:
        raise InputError(f"{path} cannot be read ({error.strerror}). Check the path.") from None
    with open_container(first := path / files[0]) as container:
        only_picture(first, container)
    return replace(_untimed("", 0, "", np.ones(len(files), bool), exact=True), files=files)


@lru_cache(maxsize=4)
def _read(path: Path, state: object) -> Timeline:
    if path.is_dir():
        return _of_folder(path)
    with open_container(path) as container:
        kind, size = _kind(container), container.metadata.get("filesize", "")
        missing = int(size) - path.stat().st_size if kind == "flv" and size.isdecimal() else 0
        if (missing := max(missing, missing_bytes(path, kind))) > 0:
            raise InputError(f"{path} is cut short: its last {missing:,} bytes are missing. Copy it again.")
        stated = ((container.duration or 0) - (container.start_time or 0)) / av.time_base
        # Of the others, it is an estimate from the last timestamp or from the bit rate.
        require_short(stated := stated if kind in ("mov", "matroska", "avi", "asf", "mxf") else 0, path)
        line = _timeline(path, container)
        is_short = line.duration < stated - 1 or len(line.times) < 0.9 * container.streams[line.track].frames
        if is_short and ends_in_zeros(path):
            raise InputError(
                f"{path} is cut short: it ends in zeros after {line.duration:.1f} s. Copy it again."
            )
    return _from_first_frame(path, line)


def timeline_of(path: Path, *, fps: float | None = None, duration: float | None = None) -> Timeline:
    """One pass over the file, which decodes at most its start. The last few are remembered.

    Frames that carry no times, as a folder's or a bare stream's, need `fps` or the `duration` that it gave.
    """
    if not (line := _read(path, file_state(path) if path.exists() else None)).timed:
        if not (duration := len(line.times) / fps if fps else duration):
            raise InputError(
                f"{path} holds frames with no times. State their rate: with --fps, or in a "
                "dataset as `fps` in the annotations or in params.yaml's layout."
            )
        line = replace(line, times=line.times * (duration / len(line.times)), duration=duration)
    require_short(line.duration, path)
    return line
