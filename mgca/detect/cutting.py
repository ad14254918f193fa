"""One stretch of a video, encoded anew as an upright H.264 MP4."""

from collections.abc import Iterator
from contextlib import ExitStack
from fractions import Fraction
from heapq import merge
from itertools import chain
from pathlib import Path

import av
import numpy as np
from av.audio import AudioFrame, AudioStream
from av.audio.resampler import AudioResampler
from av.container import InputContainer, OutputContainer
from av.video import VideoFrame, VideoStream
from av.video.reformatter import ColorRange
from PIL.Image import Image

from mgca.allowance import usable_cores, usable_threads
from mgca.detect.footage import Footage
from mgca.errors import InputError
from mgca.io.files import atomically
from mgca.io.pictures import upright_picture
from mgca.io.video import REORDERED, no_frames, open_video, packet_spans, timed_frames

_TICKS = 90_000  # a second
_RUN_UP = 1.0  # seconds decoded before a clip: sound needs them to settle, and frames may be reordered
_SAMPLES = 48_000  # a second
_JITTER = _SAMPLES // 100  # sound this near to its timestamp runs on unbroken
_BT601 = 6  # FFmpeg's number for the matrix by which it turns RGB into YUV
# Without B-frames, each packet's length is its picture's, so the last can end with the clip.
_X264 = {"crf": "18", "preset": "veryfast", "bf": "0"}

_Packets = Iterator[tuple[float, av.Packet]]  # each with its seconds into the clip


def _key_frame(video: Path, before: float) -> int | None:
    """A tick to seek to, to decode from the timestamp `before` or earlier. None is the file's start."""
    with open_video(video) as (container, stream):
        first, tick = next(packet_spans(container, stream))[0], stream.time_base or Fraction(1)
        near = first + 2 * REORDERED / (stream.guessed_rate or 25) / tick
        if (wanted := int(before / tick)) <= near:
            return None
        try:
            container.seek(wanted, stream=stream)
        except av.FFmpegError:  # it has no index
            return None
        landed = next(packet_spans(container, stream), None)
        return wanted if landed and near < landed[0] <= wanted + _RUN_UP / 2 / tick else None


def _pictures(
    container: InputContainer, stream: VideoStream, key: int | None, start: float, length: int
) -> Iterator[tuple[Image, int, int]]:
    """Each picture on screen during the clip, with its first tick and its number of ticks."""
    frames = timed_frames(container, stream)
    if (first := next(frames, None)) is None:  # read before seeking, since it fixes time zero
        raise no_frames(Path(container.name))
    if key is not None:
        container.seek(key, stream=stream)
    shown, since = first[1], 0
    for time, frame in frames:
        if (tick := round((time - start) * _TICKS)) >= length:
            break
        if tick > since:
            yield upright_picture(shown, stream), since, tick - since
        shown, since = frame, max(since, tick)
    yield upright_picture(shown, stream), since, length - since


def _picture_track(
    output: OutputContainer, pictures: Iterator[tuple[Image, int, int]], rate: Fraction
) -> _Packets:
    first = next(pictures)
    width, height = (side + side % 2 for side in first[0].size)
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


def _resampled(container: InputContainer, stream: AudioStream, layout: str) -> Iterator[AudioFrame]:
    """Damaged sound is passed over, and a track may change its rate or channels on the way."""
    resampler, kind = AudioResampler(), None
    for packet in container.demux(stream):
        try:
            frames = stream.decode(packet)
        except av.InvalidDataError:
            continue
        for frame in frames:
            if kind != (kind := (frame.format.name, frame.layout.name, frame.sample_rate)):
                resampler = AudioResampler("fltp", layout, _SAMPLES)
            yield from resampler.resample(frame)


def _samples(frames: Iterator[AudioFrame], start: float, length: int, channels: int) -> Iterator[np.ndarray]:
    """Exactly `length` samples from the timestamp `start`, with silence where the track has none."""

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
    output: OutputContainer, container: InputContainer, stream: AudioStream, start: float, seconds: float
) -> _Packets:
    layout, channels = ("mono", 1) if stream.codec_context.channels == 1 else ("stereo", 2)
    track = output.add_stream("aac", _SAMPLES, layout=layout)

    def encoded() -> Iterator[av.Packet]:
        done, length = 0, max(1, round(seconds * _SAMPLES))
        for part in _samples(_resampled(container, stream, layout), start, length, channels):
            frame = AudioFrame.from_ndarray(np.ascontiguousarray(part), "fltp", layout)
            frame.sample_rate, frame.pts, frame.time_base = _SAMPLES, done, Fraction(1, _SAMPLES)
            done += frame.samples
            yield from track.encode(frame)
        yield from track.encode()

    return (((packet.pts or 0) / _SAMPLES, packet) for packet in encoded())


def cut(video: Path, start: float, end: float, clip: Path) -> None:
    """The clip opens on the picture that is on screen at `start`, and lasts until `end`."""
    stamp = Footage.of(video).origin + start
    key = _key_frame(video, stamp - _RUN_UP)
    with ExitStack() as stack:
        container, stream = stack.enter_context(open_video(video))
        # Read apart from the pictures, however the two are interleaved.
        second, its_pictures = stack.enter_context(open_video(video))
        partial = stack.enter_context(atomically(clip))
        try:
            with av.open(str(partial.absolute()), "w", "mp4", options={"movflags": "faststart"}) as output:
                pictures = _pictures(container, stream, key, start, max(1, round((end - start) * _TICKS)))
                tracks = [_picture_track(output, pictures, stream.guessed_rate or Fraction(25))]
                if sounds := [one for one in second.streams.audio if one.codec_context is not None]:
                    if key is not None:
                        second.seek(key, stream=its_pictures)
                    tracks.append(_sound_track(output, second, sounds[0], stamp, end - start))
                for _, packet in merge(*tracks, key=lambda timed: timed[0]):
                    output.mux(packet)
        except av.FFmpegError as error:
            fix = (
                "Check the folder and its disk" if isinstance(error, OSError) else "Convert the video to MP4"
            )
            raise InputError(f"{clip} cannot be cut from {video} ({error.strerror}). {fix}.") from None
