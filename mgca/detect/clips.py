"""Cuts detections out of their videos for `--clips`. Each is encoded again, as an upright H.264 MP4."""

from bisect import bisect_right
from collections.abc import Collection, Iterable, Iterator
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

from mgca.data.video_files import CLIPS_MARK
from mgca.detect.answers import Answer
from mgca.detect.overwriting import is_replaceable, overwrite_error, record_output, require_not_input
from mgca.errors import InputError
from mgca.io.containers import no_frames_error, read_packets
from mgca.io.files import as_file_name, atomically, require_writable, write_text
from mgca.io.pictures import upright_picture
from mgca.io.timeline import MAX_REORDERED_FRAMES, Timeline, read_timeline
from mgca.io.video import open_video, read_picture, timed_frames
from mgca.progress import progress_bar
from mgca.resources import usable_threads

_TICKS_PER_SECOND = 90_000
_PREROLL = 1.0  # Decoding starts this many seconds early, for audio to settle and for reordered frames.
_SAMPLE_RATE = 48_000
_MAX_JITTER = _SAMPLE_RATE // 100  # Audio that is this close to its timestamp is taken as continuous.
_BT601 = 6  # FFmpeg's number for the matrix with which it turns RGB into YUV
# Without B-frames, a packet lasts as long as its picture, so the last one can end exactly with the clip.
_X264_OPTIONS = {"crf": "18", "preset": "veryfast", "bf": "0"}

T = TypeVar("T")
_Packets = Iterator[tuple[float, av.Packet]]  # each packet with its time in the clip, in seconds


def _seek_point(video: Path, timeline: Timeline, key_frame: int) -> tuple[int | None, int]:
    """Return a timestamp to seek to, and the index of the packet that it leads to, at or before `key_frame`.

    The timestamp is None if the file must be read from its start.
    """
    if (
        key_frame > 2 * MAX_REORDERED_FRAMES
        and len(timeline.pieces) == 1
        and not np.isnan(timeline.stamps).any()
    ):
        timestamp = int(timeline.stamps[key_frame - MAX_REORDERED_FRAMES])
        with open_video(video, timeline) as (container, stream), suppress(av.FFmpegError):
            container.seek(timestamp, stream=stream)  # This fails in a file without an index.
            packet = next(read_packets(container, [stream]), av.Packet())
            landed = np.flatnonzero(timeline.stamps == packet.pts)
            if len(landed) == 1 and landed[0] <= key_frame:
                return timestamp, int(landed[0])
    return None, 0


def _frames_between(
    video: Path, frames: Iterator[tuple[float, T]], start: float, end: float
) -> Iterator[tuple[T, int, int]]:
    """Yield each frame that is on screen during the clip, with its first tick and its length in ticks."""
    first = next(frames, None)
    if first is None:
        raise no_frames_error(video)
    current, since = first[1], 0
    length = max(1, round((end - start) * _TICKS_PER_SECOND))
    for time, frame in frames:
        tick = round((time - start) * _TICKS_PER_SECOND)
        if tick >= length:
            break
        if tick > since:
            yield current, since, tick - since
        current, since = frame, max(since, tick)
    yield current, since, length - since


def _video_track(output: OutputContainer, pictures: Iterator[tuple[Image, int, int]], fps: float) -> _Packets:
    """Add a video stream to `output` now, and return its packets lazily."""
    first = next(pictures)
    width, height = (side + side % 2 for side in first[0].size)
    rate = Fraction(fps).limit_denominator(1001) or Fraction(1)
    track = output.add_stream("libx264", rate, _X264_OPTIONS, width=width, height=height, pix_fmt="yuv420p")
    assert isinstance(track, VideoStream)
    codec, time_base = track.codec_context, Fraction(1, _TICKS_PER_SECOND)
    codec.time_base, codec.thread_count = time_base, usable_threads()
    codec.colorspace, codec.color_range = _BT601, ColorRange.MPEG
    durations: dict[int | None, int] = {}

    def frames() -> Iterator[VideoFrame]:
        for picture, since, ticks in chain([first], pictures):
            frame = VideoFrame.from_image(picture)
            frame = frame.reformat(width, height, "yuv420p", dst_colorspace="ITU601", dst_color_range="MPEG")
            frame.pts, frame.time_base, durations[since] = since, time_base, ticks
            yield frame

    def packets() -> _Packets:
        for frame in chain(frames(), [None]):  # None flushes the encoder.
            for packet in track.encode(frame):
                packet.duration = durations.pop(packet.pts)
                yield (packet.pts or 0) / _TICKS_PER_SECOND, packet

    return packets()


def _retimed(packets: Iterator[av.Packet], timeline: Timeline, since: float) -> Iterator[av.Packet]:
    """Yield the audio packets from `since` on, with timestamps that count from the video's time zero."""
    offsets = [piece.position for piece in timeline.pieces]
    ends = [*(piece.start for piece in timeline.pieces[1:]), inf]
    index, time = 0, -inf
    for packet in packets:
        if packet.pos is not None:
            index = max(0, bisect_right(offsets, packet.pos) - 1)
        if packet.pts is not None and packet.time_base:
            packet.pts = packet.dts = packet.pts - round(timeline.pieces[index].origin / packet.time_base)
            time = float(packet.pts * packet.time_base)
        if since <= time < ends[index]:
            yield packet


def _resampled(packets: Iterator[av.Packet], stream: AudioStream, layout: str) -> Iterator[AudioFrame]:
    """Decode audio to one format, even if the track's own changes. Damaged packets are skipped."""
    resampler, resampler_format = AudioResampler(), None
    for packet in packets:
        try:
            frames = stream.decode(packet)
        except av.InvalidDataError:
            continue
        for frame in frames:
            frame_format = frame.format.name, frame.layout.name, frame.sample_rate
            if frame_format != resampler_format:
                resampler, resampler_format = AudioResampler("fltp", layout, _SAMPLE_RATE), frame_format
            yield from resampler.resample(frame)


def _samples(frames: Iterator[AudioFrame], start: float, length: int, channels: int) -> Iterator[np.ndarray]:
    """Yield exactly `length` samples from the time `start`, with silence where the track has none."""

    def silence(count: int) -> Iterator[np.ndarray]:
        for remaining in range(count, 0, -_SAMPLE_RATE):
            yield np.zeros((channels, min(remaining, _SAMPLE_RATE)), np.float32)

    written, position = 0, None
    for frame in frames:
        stamped = (position or 0) if frame.time is None else round((frame.time - start) * _SAMPLE_RATE)
        if position is None or abs(stamped - position) > _MAX_JITTER:
            position = stamped
        if position >= length:
            break
        yield from silence(position - written)
        written = max(written, position)
        part = frame.to_ndarray()[:, written - position : length - position]
        if part.size:
            yield part
        written, position = written + part.shape[1], position + frame.samples
    yield from silence(length - written)


def _audio_track(
    output: OutputContainer, packets: Iterator[av.Packet], stream: AudioStream, start: float, end: float
) -> _Packets:
    """Add an audio stream to `output` now, and return its packets lazily."""
    layout, channels = ("mono", 1) if stream.codec_context.channels == 1 else ("stereo", 2)
    track = output.add_stream("aac", _SAMPLE_RATE, layout=layout)

    def encode() -> Iterator[av.Packet]:
        written, length = 0, max(1, round((end - start) * _SAMPLE_RATE))
        for part in _samples(_resampled(packets, stream, layout), start, length, channels):
            frame = AudioFrame.from_ndarray(np.ascontiguousarray(part), "fltp", layout)
            frame.sample_rate, frame.pts, frame.time_base = _SAMPLE_RATE, written, Fraction(1, _SAMPLE_RATE)
            written += frame.samples
            yield from track.encode(frame)
        yield from track.encode()

    return (((packet.pts or 0) / _SAMPLE_RATE, packet) for packet in encode())


def _tracks(
    output: OutputContainer,
    stack: ExitStack,
    video: Path,
    timeline: Timeline,
    start: float,
    end: float,
    side: int,
) -> list[_Packets]:
    """Add the clip's streams to `output`. The input files stay open until `stack` closes."""
    if timeline.files:  # The video is a folder of frames.
        shrink_to = side if side < min(read_picture(video / timeline.files[0]).size) else None
        names = _frames_between(video, zip(timeline.times.tolist(), timeline.files, strict=True), start, end)
        pictures = ((read_picture(video / name, shrink_to), since, ticks) for name, since, ticks in names)
        return [_video_track(output, pictures, timeline.fps)]

    [key_frame] = timeline.key_frames_for(timeline.on_screen(np.array([start - _PREROLL]))).tolist()
    timestamp, landed = _seek_point(video, timeline, key_frame)
    # The file is opened twice, so that it does not matter how its audio and video are interleaved.
    container, stream = stack.enter_context(open_video(video, timeline))
    audio_container, seek_stream = stack.enter_context(open_video(video, timeline))
    if timestamp is not None:
        container.seek(timestamp, stream=stream)
        audio_container.seek(timestamp, stream=seek_stream)
    shrink_to = side if side < min(stream.width, stream.height) else None
    frames = _frames_between(video, timed_frames(container, stream, timeline, landed, key_frame), start, end)
    pictures = ((upright_picture(frame, stream, shrink_to), since, ticks) for frame, since, ticks in frames)
    tracks = [_video_track(output, pictures, timeline.fps)]
    audio_streams = [audio for audio in audio_container.streams.audio if audio.codec_context is not None]
    if audio_streams:
        packets = _retimed(read_packets(audio_container, audio_streams[:1]), timeline, start - _PREROLL)
        tracks.append(_audio_track(output, packets, audio_streams[0], start, end))
    return tracks


def cut(video: Path, duration: float, start: float, end: float, clip: Path, max_side: int = 2**31) -> None:
    """Write the video from `start` to `end` as `clip`, shrunk if its shorter side exceeds `max_side`."""
    timeline = read_timeline(video, duration=duration)
    with atomically(clip) as partial, ExitStack() as stack:
        try:
            with av.open(str(partial.absolute()), "w", "mp4", options={"movflags": "faststart"}) as output:
                tracks = _tracks(output, stack, video, timeline, start, end, max_side)
                for _, packet in merge(*tracks, key=lambda timed_packet: timed_packet[0]):
                    output.mux(packet)
        except av.FFmpegError as error:
            fix = (
                "Check the folder and its disk" if isinstance(error, OSError) else "Convert the video to MP4"
            )
            raise InputError(f"{clip} cannot be cut from {video} ({error.strerror}). {fix}.") from None


def prepare_clips_folder(folder: Path, classes: Iterable[str]) -> None:
    """Make the folder before any video is read, and mark it so that later runs skip the clips in it."""
    try:
        write_text(folder / CLIPS_MARK, "")
    except OSError as error:
        raise InputError(f"{folder} cannot hold clips ({error.strerror}). Give --clips a folder.") from None
    for class_folder in filter(Path.exists, (folder / as_file_name(name) for name in classes)):
        require_writable(class_folder / "clip.mp4")


def write_clips(
    folder: Path, name: str, answer: Answer, inputs: Collection[Path], force: bool = False
) -> list[Path]:
    """Write each detection as `<label>/<name>_<start>-<end>.mp4`. Edited clips are kept and reported last."""
    clips = {
        folder / as_file_name(row.label) / f"{as_file_name(name)}_{row.start:.2f}-{row.end:.2f}.mp4": row
        for row in answer.detections
    }
    for class_folder in {clip.parent for clip in clips}:
        if not class_folder.resolve().is_relative_to(folder.resolve()):
            raise InputError(f"{class_folder} is a link out of {folder}. Give --clips another folder.")
    require_not_input(clips, [answer.video, *inputs], "--clips")
    edited = []
    if clips:
        with progress_bar(f"Cutting {name}", len(clips), "clip") as bar:
            for clip, detection in clips.items():
                if force or is_replaceable(clip):
                    cut(answer.video, answer.duration, detection.start, detection.end, clip)
                    record_output(clip)
                else:
                    edited.append(clip)
                bar.update()
    if edited:
        raise overwrite_error(edited[0], "--clips")
    return list(clips)
