"""One stretch of a video, encoded anew as an upright H.264 MP4."""

from bisect import bisect_right
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from fractions import Fraction
from heapq import merge
from itertools import chain
from math import inf
from pathlib import Path
from typing import TypeVar

import av
import numpy as np
from av.audio import AudioFrame, AudioStream
from av.audio.resampler import AudioResampler
from av.container import OutputContainer
from av.video import VideoFrame, VideoStream
from av.video.reformatter import ColorRange
from PIL.Image import Image

from mgca.allowance import usable_cores, usable_threads
from mgca.errors import InputError
from mgca.io.files import atomically
from mgca.io.opening import no_frames, packets_of
from mgca.io.pictures import upright_picture
from mgca.io.timeline import REORDERED, Timeline, timeline_of
from mgca.io.video import open_video, still, timed_frames

_TICKS = 90_000  # a second
_RUN_UP = 1.0  # seconds decoded before a clip: sound needs them to settle, and frames may be reordered
_SAMPLES = 48_000  # a second
_JITTER = _SAMPLES // 100  # sound this near to its timestamp runs on unbroken
_BT601 = 6  # FFmpeg's number for the matrix by which it turns RGB into YUV
# Without B-frames, each packet's length is its picture's, so the last can end with the clip.
_X264 = {"crf": "18", "preset": "veryfast", "bf": "0"}

T = TypeVar("T")
_Packets = Iterator[tuple[float, av.Packet]]  # each with its seconds into the clip


def _landing(video: Path, line: Timeline, key: int) -> tuple[int | None, int]:
    """A tick to seek to, and the packet that this leads to, at or before `key`. None is the file's start."""
    if key > 2 * REORDERED and len(line.pieces) == 1 and not np.isnan(line.stamps).any():
        with open_video(video, line) as (container, stream), suppress(av.FFmpegError):  # it may have no index
            container.seek(tick := int(line.stamps[key - REORDERED]), stream=stream)
            packet = next(packets_of(container, [stream]), av.Packet())
            landed = np.flatnonzero(line.stamps == packet.pts)
            if len(landed) == 1 and landed[0] <= key:
                return tick, int(landed[0])
    return None, 0


def _on_screen(
    video: Path, frames: Iterator[tuple[float, T]], start: float, end: float
) -> Iterator[tuple[T, int, int]]:
    """Each frame on screen during the clip, with its first tick and its number of ticks."""
    if (first := next(frames, None)) is None:
        raise no_frames(video)
    shown, since, length = first[1], 0, max(1, round((end - start) * _TICKS))
    for time, frame in frames:
        if (tick := round((time - start) * _TICKS)) >= length:
            break
        if tick > since:
            yield shown, since, tick - since
        shown, since = frame, max(since, tick)
    yield shown, since, length - since


def _picture_track(
    output: OutputContainer, pictures: Iterator[tuple[Image, int, int]], fps: float
) -> _Packets:
    first = next(pictures)
    width, height = (side + side % 2 for side in first[0].size)
    rate = Fraction(fps).limit_denominator(1001) or Fraction(1)
    track = output.add_stream("libx264", rate, _X264, width=width, height=height, pix_fmt="yuv420p")
    assert isinstance(track, VideoStream)
    coder = track.codec_context
    coder.time_base, coder.thread_count = Fraction(1, _TICKS), usable_threads(usable_cores())
    coder.colorspace, coder.color_range = _BT601, ColorRange.MPEG
    lengths: dict[int | None, int] = {}

    def encoded() -> Iterator[av.Packet]:
        for picture, since, ticks in chain([first], pictures):
            frame = VideoFrame.from_image(picture).reformat(
                width, height, "yuv420p", dst_colorspace="ITU601", dst_color_range="MPEG"
            )
            frame.pts, frame.time_base, lengths[since] = since, Fraction(1, _TICKS), ticks
            yield from track.encode(frame)
        yield from track.encode()

    def timed(packet: av.Packet) -> tuple[float, av.Packet]:
        packet.duration = lengths.pop(packet.pts)
        return (packet.pts or 0) / _TICKS, packet

    return map(timed, encoded())


def _on_the_clock(packets: Iterator[av.Packet], line: Timeline, since: float) -> Iterator[av.Packet]:
    """The packets of sound from `since` on, stamped with their time from zero."""
    places, ends = [one.place for one in line.pieces], [*(one.start for one in line.pieces[1:]), inf]
    piece, time = 0, -inf
    for packet in packets:
        if packet.pos is not None:
            piece = max(0, bisect_right(places, packet.pos) - 1)
        if packet.pts is not None and packet.time_base:
            packet.pts = packet.dts = packet.pts - round(line.pieces[piece].origin / packet.time_base)
            time = float(packet.pts * packet.time_base)
        if since <= time < ends[piece]:
            yield packet


def _resampled(packets: Iterator[av.Packet], stream: AudioStream, layout: str) -> Iterator[AudioFrame]:
    """Damaged sound is passed over, and a track may change its rate or channels on the way."""
    resampler, kind = AudioResampler(), None
    for packet in packets:
        try:
            frames = stream.decode(packet)
        except av.InvalidDataError:
            continue
        for frame in frames:
            if kind != (kind := (frame.format.name, frame.layout.name, frame.sample_rate)):
                resampler = AudioResampler("fltp", layout, _SAMPLES)
            yield from resampler.resample(frame)


def _samples(frames: Iterator[AudioFrame], start: float, length: int, channels: int) -> Iterator[np.ndarray]:
    """Exactly `length` samples from `start`, with silence where the track has none."""

    def silence(count: int) -> Iterator[np.ndarray]:
        for left in range(count, 0, -_SAMPLES):
            yield np.zeros((channels, min(left, _SAMPLES)), np.float32)

    done, place = 0, None
    for frame in frames:
        stated = (place or 0) if frame.time is None else round((frame.time - start) * _SAMPLES)
        if place is None or abs(stated - place) > _JITTER:
            place = stated
        if place >= length:
            break
        yield from silence(place - done)
        done = max(done, place)
        if (part := frame.to_ndarray()[:, done - place : length - place]).size:
            yield part
        done, place = done + part.shape[1], place + frame.samples
    yield from silence(length - done)


def _sound_track(
    output: OutputContainer, packets: Iterator[av.Packet], stream: AudioStream, start: float, seconds: float
) -> _Packets:
    layout, channels = ("mono", 1) if stream.codec_context.channels == 1 else ("stereo", 2)
    track = output.add_stream("aac", _SAMPLES, layout=layout)

    def encoded() -> Iterator[av.Packet]:
        done, length = 0, max(1, round(seconds * _SAMPLES))
        for part in _samples(_resampled(packets, stream, layout), start, length, channels):
            frame = AudioFrame.from_ndarray(np.ascontiguousarray(part), "fltp", layout)
            frame.sample_rate, frame.pts, frame.time_base = _SAMPLES, done, Fraction(1, _SAMPLES)
            done += frame.samples
            yield from track.encode(frame)
        yield from track.encode()

    return (((packet.pts or 0) / _SAMPLES, packet) for packet in encoded())


def _tracks_of_file(
    output: OutputContainer,
    stack: ExitStack,
    video: Path,
    line: Timeline,
    start: float,
    end: float,
    side: int | None,
) -> list[_Packets]:
    [key] = line.starts(line.on_screen(np.array([start - _RUN_UP]))).tolist()
    tick, landed = _landing(video, line, key)
    container, stream = stack.enter_context(open_video(video, line))
    # Read apart from the pictures, however the two are interleaved.
    second, its_pictures = stack.enter_context(open_video(video, line))
    if tick is not None:
        container.seek(tick, stream=stream)
        second.seek(tick, stream=its_pictures)
    side = side if side and side < min(stream.width, stream.height) else None
    frames = _on_screen(video, timed_frames(container, stream, line, landed, key), start, end)
    pictures = ((upright_picture(frame, stream, side), since, ticks) for frame, since, ticks in frames)
    tracks = [_picture_track(output, pictures, line.fps)]
    if sounds := [one for one in second.streams.audio if one.codec_context is not None]:
        sound = _on_the_clock(packets_of(second, sounds[:1]), line, start - _RUN_UP)
        tracks.append(_sound_track(output, sound, sounds[0], start, end - start))
    return tracks


def _track_of_folder(
    output: OutputContainer, video: Path, line: Timeline, start: float, end: float, side: int | None
) -> _Packets:
    side = side if side and side < min(still(video / line.files[0]).size) else None
    frames = _on_screen(video, zip(line.times.tolist(), line.files, strict=True), start, end)
    pictures = ((still(video / name, side), since, ticks) for name, since, ticks in frames)
    return _picture_track(output, pictures, line.fps)


def cut(video: Path, duration: float, start: float, end: float, clip: Path, side: int | None = None) -> None:
    """The clip opens on the picture that is on screen at `start`, and lasts until `end`.

    Its shorter side is at most `side`.
    """
    line = timeline_of(video, duration=duration)
    with atomically(clip) as partial, ExitStack() as stack:
        try:
            with av.open(str(partial.absolute()), "w", "mp4", options={"movflags": "faststart"}) as output:
                tracks = (
                    [_track_of_folder(output, video, line, start, end, side)]
                    if line.files
                    else _tracks_of_file(output, stack, video, line, start, end, side)
                )
                for _, packet in merge(*tracks, key=lambda timed: timed[0]):
                    output.mux(packet)
        except av.FFmpegError as error:
            fix = (
                "Check the folder and its disk" if isinstance(error, OSError) else "Convert the video to MP4"
            )
            raise InputError(f"{clip} cannot be cut from {video} ({error.strerror}). {fix}.") from None
