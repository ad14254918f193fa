"""Work out when each frame of a video is shown, from its packets, because headers can be wrong.

Time zero is the earliest timestamp of any audio or video track. Recordings that were joined into one file
are placed end to end on one clock.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import chain, pairwise
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer
from av.video import VideoStream

from mgca.errors import InputError
from mgca.io import containers
from mgca.io.files import file_state, unreadable_error
from mgca.io.frame_folder import numbered_frames
from mgca.io.truncation import ends_in_zeros, missing_bytes
from mgca.limits import require_short

MAX_REORDERED_FRAMES = 16  # H.264 and HEVC decode a frame at most this far from where it is shown.
_NO_TIMESTAMPS = 0x80  # FFmpeg sets this format flag for a bare stream.
_INTERLACED = (2, 3, 4, 5)  # FFmpeg's field orders

# The limits below are in seconds.
# Files of these formats can be joined end to end, and a longer gap than this may be such a join.
_MAX_GAP = {"mpegts": 1, "mpeg": 1, "flv": 10, "live_flv": 10}
_MAX_FREEZE = 60  # A gap this long may be a join even if no key frame follows it.
_MAX_JITTER = 0.1  # A timestamp may step back this far within one recording.
_MAX_PRIMING = 0.05  # An audio encoder's initial padding, such as AAC's 2,112 samples, is shorter than this.
_MAX_AUDIO_GAP = 10  # After the last frame, audio that pauses for longer than this has ended.
_MIN_HOLD = 1  # Audio that outlasts the last frame by less than this is ignored.


@dataclass(frozen=True)
class Piece:
    """A part of a file in which the timestamps run without a break."""

    position: float  # its first byte
    start: float  # its first frame's time on the timeline
    origin: float  # Subtract these seconds from a timestamp to get the time on the timeline.


@dataclass(frozen=True)
class Timeline:
    """The timing of a video. Each array has one entry for each video packet, in decoding order."""

    times: np.ndarray  # seconds from time zero
    shown: np.ndarray  # whether the packet gives a frame that is shown
    keys: np.ndarray  # whether it is a key frame
    stamps: np.ndarray  # its timestamp in the file, in ticks, or NaN
    duration: float
    pieces: Sequence[Piece] = (Piece(0, 0, 0),)
    exact: bool = True  # Each time belongs to its packet. If false, the nth frame shown has the nth time.
    held: float = 0  # The last frame stays on screen for these seconds while the audio goes on.
    bare: bool = True  # The frames have no timestamps, so the user may state their rate.
    timed: bool = False  # The times come from the file, and not from a rate that the user stated.
    first: int = 0  # Packets before this one cannot be decoded, because they refer to missing frames.
    files: Sequence[str] = ()  # the pictures, if the video is a folder of frames
    container: str = ""
    codec: str = ""
    track: int = 0
    probing: Mapping[str, str] = field(default_factory=dict)  # The file must be opened with these options.

    @classmethod
    def untimed(cls, keys: np.ndarray) -> "Timeline":
        """Return a timeline of one frame a second, to be rescaled once the rate is known."""
        count = len(keys)
        return cls(np.arange(count, dtype=float), np.ones(count, bool), keys, np.full(count, np.nan), count)

    @property
    def fps(self) -> float:
        return int(self.shown.sum()) / (self.duration - self.held - float(self.times[self.shown].min()))

    def on_screen(self, times: np.ndarray) -> np.ndarray:
        """Return the index of the packet on screen at each time. Earlier times get the first frame."""
        shown = np.flatnonzero(self.shown)
        order = shown[np.argsort(self.times[shown], kind="stable")]
        return order[np.maximum(0, np.searchsorted(self.times[order], times, "right") - 1)]

    def key_frames_for(self, packets: np.ndarray) -> np.ndarray:
        """Return the index of the key frame at which decoding must start to get each of the packets."""
        keys = np.r_[self.first, np.flatnonzero(self.keys)]
        last = np.searchsorted(keys, packets, "right") - 1
        # A frame that is shown before its key frame also refers to the previous group of pictures.
        return keys[np.maximum(0, last - (self.times[packets] < self.times[keys[last]]))]


def _find_joins(
    kind: str, pts: np.ndarray, dts: np.ndarray, keys: np.ndarray, audio: np.ndarray
) -> list[int]:
    """Return the packets at which another recording starts. `pts` and `dts` are in seconds."""
    if kind == "mov" or len(pts) < 2:  # MP4 stores the steps between timestamps, so they never restart.
        return []
    if kind not in _MAX_GAP:  # Within a recording, a key frame is shown after every frame decoded before it.
        return (np.flatnonzero(keys[1:] & (np.diff(pts) < -_MAX_JITTER)) + 1).tolist()
    steps = np.diff(dts)

    def is_pause(gap: int) -> bool:
        """A gap is a pause, and not a join, if no key frame follows it or if there is audio in its middle."""
        if not keys[gap + 1] and steps[gap] < _MAX_FREEZE:
            return True
        reach = containers.INTERLEAVED_FRAMES
        first, stop = np.searchsorted(audio["frames_before"], [gap - reach, gap + reach])
        return bool((np.abs(audio["start"][first:stop] - dts[gap] - steps[gap] / 2) < steps[gap] / 4).any())

    gaps = np.flatnonzero((steps < -_MAX_JITTER) | (steps > _MAX_GAP[kind] + np.median(steps)))
    return [gap + 1 for gap in gaps.tolist() if steps[gap] < 0 or not is_pause(gap)]


def _held_seconds(kind: str, audio: np.ndarray, piece: slice, end: float) -> float:
    """Return how long the audio goes on after the last frame of a piece, which ends at timestamp `end`."""
    in_piece = (audio["frames_before"] > (piece.start or -1)) & (audio["frames_before"] <= piece.stop)
    steps = np.diff(np.sort(audio["end"][in_piece & (audio["end"] > end)]), prepend=end)
    is_unbroken = np.logical_and.accumulate(steps <= _MAX_GAP.get(kind, _MAX_AUDIO_GAP))
    held = float(steps[is_unbroken].sum())
    return round(held, 6) if held > _MIN_HOLD else 0.0


def _video_delay(track_starts: Mapping[int, float], track: int, first: float) -> float:
    """Return the seconds by which other tracks start before the first frame, whose timestamp is `first`."""
    zero = min((start for index, start in track_starts.items() if index != track), default=first)
    return first - zero if first - zero > _MAX_PRIMING else 0.0


def _packets_are_fields(stream: VideoStream, times: np.ndarray) -> bool:
    """Return whether each field of an interlaced frame has its own packet, as with some camcorders."""
    decoder = stream.codec_context
    if decoder.field_order not in _INTERLACED or not decoder.framerate or len(times) < 2:
        return False
    return abs(np.ptp(times) / (len(times) - 1) * float(decoder.framerate) - 0.5) < 0.01


def _estimate_pts(kind: str, pts: np.ndarray, dts: np.ndarray, has_b_frames: bool) -> np.ndarray:
    """Derive presentation timestamps from the decoding timestamps, for a file that lacks some or all."""
    if kind == "avi":
        # FFmpeg makes room for the audio's padding after the first frame, where it should be before it.
        return np.r_[1, dts[1:]] if has_b_frames and dts[:2].tolist() == [0, 2] else dts
    first = np.fmin.reduce(pts[:MAX_REORDERED_FRAMES])
    return dts if np.isnan(first) else dts + (first - dts[0])


def _time_packets(
    path: Path, container: InputContainer, kind: str, track_starts: Mapping[int, float]
) -> Timeline:
    """Scan the file's packets, and put those of its video track on one clock."""
    stream, packets, audio = containers.scan_packets(path, container)
    kept, keys, decoder = packets["discard"] == 0, packets["key"] > 0, stream.codec_context
    shown = kept & (packets["size"] > 0)
    if not shown.any() or not stream.time_base:
        raise containers.no_frames_error(path)
    is_bare = bool(container.format.flags & _NO_TIMESTAMPS) or kind.endswith(("_pipe", "mpjpeg"))
    if len(packets) == 1 and (is_bare or kind in ("gif", "image2")):
        raise InputError(f"{path} is a single picture. Give a video, or a folder of numbered frames.")
    untimed = replace(
        Timeline.untimed(keys),
        exact=not decoder.has_b_frames,
        container=kind,
        codec=decoder.codec.canonical_name,
        track=stream.index,
    )
    if is_bare and not decoder.framerate:
        return untimed

    tick, stamps = float(stream.time_base), packets["pts"].copy()
    usual_length = 1 / float(stream.guessed_rate or 25) / tick
    lengths = np.where(packets["length"] > 0, packets["length"], usual_length)
    dts = containers.fill_timestamps(packets["dts"], lengths)
    has_pts = kind != "avi" and not np.isnan(stamps).any()  # AVI stores no times. FFmpeg invents them.
    pts = stamps if has_pts else _estimate_pts(kind, stamps, dts, decoder.has_b_frames)

    times, pieces, end, held = np.empty(len(pts)), list[Piece](), 0.0, 0.0
    for edges in pairwise([0, *_find_joins(kind, pts * tick, dts * tick, keys, audio), len(pts)]):
        piece = slice(*edges)
        indices = np.flatnonzero(kept[piece]) + piece.start
        if not len(indices):
            times[piece] = end
            continue
        first_pts, last = pts[indices].min(), indices[pts[indices].argmax()]
        start = end if pieces else _video_delay(track_starts, stream.index, first_pts * tick)
        times[piece] = start + (pts[piece] - first_pts) * tick
        pieces.append(Piece(packets["pos"][piece.start], start, first_pts * tick - start))
        span = pts[last] - first_pts
        last_length = packets["length"][last] or span / max(1, len(indices) - 1) or usual_length
        end = start + float(round(span + last_length) * stream.time_base)
        held = _held_seconds(kind, audio, piece, end + pieces[-1].origin)
        end += held

    # Timestamps that never step back, in a stream with B-frames, are in decoding order and cannot be trusted.
    exact = untimed.exact or bool(has_pts and (np.diff(times) < 0).any())
    if _packets_are_fields(stream, times):
        shown[np.argsort(times, kind="stable")[1::2]] = False
        exact = False
    timed = replace(untimed, times=times, stamps=stamps, duration=float(end), pieces=pieces, held=held)
    return replace(timed, shown=shown, exact=exact, bare=is_bare, timed=True)


def _skip_undecodable_start(path: Path, timeline: Timeline) -> Timeline:
    """If a recording starts between two key frames, decode its start to find the first frame that shows."""
    key = int(timeline.keys.argmax())
    if not (timeline.shown & (timeline.times < timeline.times[key])).any():
        return timeline
    with containers.open_container(path, timeline.probing) as container:
        stream = containers.decodable_track(path, container, timeline.track)
        for packet in chain(containers.numbered_packets(container, stream), [None]):
            with suppress(av.FFmpegError):
                for frame in stream.decode(packet):
                    index = frame.pts or 0
                    first = min(key, index)
                    shown = timeline.shown & (timeline.times >= timeline.times[index])
                    shown[:first] = False
                    return replace(timeline, shown=shown, first=first)
    raise containers.no_frames_error(path)


def _read_file(path: Path) -> Timeline:
    with containers.open_container(path) as container:
        kind = container.format.name.partition(",")[0]
        if missing := missing_bytes(path, kind, container.metadata):
            raise InputError(f"{path} is cut short: its last {missing:,} bytes are missing. Copy it again.")
        stated_duration = 0.0
        if kind in ("mov", "matroska", "avi", "asf", "mxf"):  # For other formats, FFmpeg only estimates it.
            stated_duration = ((container.duration or 0) - (container.start_time or 0)) / av.time_base
            require_short(stated_duration, path)
        # Only these early tracks set time zero. One that deeper probing finds may be of another recording.
        track_starts = {
            track.index: float(track.start_time * track.time_base)
            for track in (*container.streams.audio, *containers.video_tracks(container))
            if track.start_time is not None and track.time_base
        }
        probing = containers.probing_options(path, container)
    with containers.open_container(path, probing) as container:
        timeline = replace(_time_packets(path, container, kind, track_starts), probing=probing)
        lacks_frames = len(timeline.times) < 0.9 * container.streams[timeline.track].frames
    if (lacks_frames or timeline.duration < stated_duration - 1) and ends_in_zeros(path):
        raise InputError(
            f"{path} is cut short: it ends in zeros after {timeline.duration:.1f} s. Copy it again."
        )
    if kind == "mpegts" and len(timeline.pieces) > 1:  # A decoder may silently drop another codec's packets.
        codecs = [containers.codecs_at(path, int(piece.position)) for piece in timeline.pieces]
        if any(before and after and before.isdisjoint(after) for before, after in pairwise(codecs)):
            raise containers.track_change_error(path)
    return _skip_undecodable_start(path, timeline)


def _read_folder(path: Path) -> Timeline:
    try:
        files = numbered_frames(path)
    except OSError as error:
        raise unreadable_error(path, error) from None
    with containers.open_container(path / files[0]) as container:
        containers.picture_track(path / files[0], container)
    return replace(Timeline.untimed(np.ones(len(files), bool)), files=files)


@lru_cache(maxsize=4)
def _read_cached(path: Path, state: int | None) -> Timeline:
    """`state` is only a part of the cache's key, so that a file that has changed is read again."""
    return _read_folder(path) if path.is_dir() else _read_file(path)


def read_timeline(path: Path, *, fps: float | None = None, duration: float | None = None) -> Timeline:
    """Return the timeline of a video file or a folder of frames.

    Frames without timestamps, as in a folder or a bare stream, are timed by `fps`, or else spread over
    `duration`. Either overrides the rate in a bare stream's header, which is often just an encoder's default.
    """
    timeline = _read_cached(path, file_state(path) if path.exists() else None)
    if timeline.bare and fps:
        duration = round(timeline.duration * timeline.fps) / fps
    if timeline.bare and duration:
        times = timeline.times * (duration / timeline.duration)
        timeline = replace(timeline, times=times, duration=duration, timed=False)
    elif not timeline.timed:
        raise InputError(
            f"{path} holds frames with no times. State their rate with --fps, or, in a dataset, as `fps` in "
            "the annotations or in params.yaml's layout."
        )
    require_short(timeline.duration, path)
    return timeline
