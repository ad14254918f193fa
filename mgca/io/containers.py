"""Open a video file with FFmpeg, choose its video track, and read its packets without decoding them.

FFmpeg gets only the file's bytes, so a playlist cannot make it open another file or a network address.
"""

from array import array
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from io import FileIO
from itertools import islice
from math import nan
from pathlib import Path

import av
import numpy as np
from av.container import Flags, InputContainer
from av.stream import Disposition, Stream
from av.video import VideoStream

from mgca.errors import InputError
from mgca.io.files import unreadable_error
from mgca.limits import MAX_PIXELS

INTERLEAVED_FRAMES = 100  # Tracks that play together are stored at most this many frames apart.
_HEADERLESS = ("mpegts", "mpeg", "flv", "live_flv")  # In these containers, a track can start anywhere.
_PIXEL_LIMIT = {"max_pixels": str(2 * MAX_PIXELS)}  # The factor allows for padded rows.
_OPTIONS = {"protocol_whitelist": "none", "flv_full_metadata": "1", **_PIXEL_LIMIT}
# FFmpeg probes this far, in bytes and microseconds. Without "nobuffer" it keeps what it reads in memory.
_PROBE_FAR = {"probesize": str(2**28), "analyzeduration": str(2**50)}
_PROBE_ALL = {**_PROBE_FAR, "probesize": str(2**50), "fflags": "+nobuffer", "scan_all_pmts": "1"}
# These colour matrices, numbered as in ITU-T H.273, cannot be converted to RGB.
_UNSUPPORTED_COLOURS = {
    11: "SMPTE 2085",
    14: "ICtCp",
    15: "Dolby Vision's IPT",
    16: "YCgCo-Re",
    17: "YCgCo-Ro",
}
_VIDEO_PACKET = np.dtype(
    [(name, float) for name in ("pts", "dts", "length", "pos", "size", "key", "discard")]
)
_AUDIO_PACKET = np.dtype([(name, float) for name in ("frames_before", "start", "end")])


def no_frames_error(path: Path) -> InputError:
    return InputError(f"{path} holds no frames that can be decoded. Replace or remove the file.")


def track_change_error(path: Path) -> InputError:
    return InputError(
        f"{path} changes its video track or codec partway, as when different recordings are joined. "
        "Give each recording as a separate file."
    )


@contextmanager
def open_container(path: Path, probing: Mapping[str, str] | None = None) -> Iterator[InputContainer]:
    """Open the file with the extra FFmpeg options `probing`. FFmpeg's errors become InputErrors."""
    try:
        file = FileIO(path)
    except OSError as error:
        raise unreadable_error(path, error) from None
    file.name = ""  # FFmpeg must tell the format from the content, and never take a name for a pattern.
    options = {**_OPTIONS, **(probing or {})}
    try:
        with file, av.open(file, "r", options=options, metadata_errors="ignore", buffer_size=2**16) as opened:
            opened.flags &= ~Flags.gen_pts.value  # type: ignore[operator]
            if "fflags" in options and opened.format.name.endswith("flv"):  # Other formats rewind themselves.
                opened.seek(0, stream=opened.streams[0], backward=False)
            yield opened
    except (av.FFmpegError, OSError) as error:
        raise InputError(
            f"{path} cannot be read as video ({error.strerror}). Replace it, or if it is a playlist, give "
            "the videos that it lists."
        ) from None


def video_tracks(container: InputContainer) -> list[VideoStream]:
    return [track for track in container.streams.video if Disposition.attached_pic not in track.disposition]


def probing_options(path: Path, container: InputContainer) -> Mapping[str, str]:
    """Return the options with which FFmpeg finds the tracks and frame sizes that it misses by default.

    FFmpeg looks only at the first seconds, and PyAV drops the packets of any track that was not found there.
    """
    lacks_size = any(track.codec_context is not None and not track.width for track in video_tracks(container))
    if container.format.name not in _HEADERLESS:
        return _PROBE_FAR if lacks_size else {}
    with open_container(path, _PROBE_ALL) as probed:
        found, present = (len(opened.streams.video + opened.streams.audio) for opened in (container, probed))
    # Except in MPEG-TS, FFmpeg would mistake the start of a late track for the point where timestamps wrap.
    wrapping = {"correct_ts_overflow": "1" if container.format.name == "mpegts" else "0"}
    return _PROBE_ALL | wrapping if lacks_size or present > found else {}


def codecs_at(path: Path, position: int) -> set[str]:
    """Return the video codecs that follow a byte position in an MPEG-TS file."""
    probing = {"skip_initial_bytes": str(position), "analyzeduration": "1"}
    with suppress(InputError), open_container(path, probing) as container:
        decoders = [track.codec_context for track in video_tracks(container)]
        return {decoder.name for decoder in decoders if decoder is not None}
    return set()


def read_packets(container: InputContainer, streams: Sequence[Stream]) -> Iterator[av.Packet]:
    """Yield the streams' packets, without PyAV's final flush packet. An empty packet repeats a frame."""
    # After the last packet, PyAV may raise an IndexError for a track that it does not know.
    ignored: list[type[Exception]] = [IndexError]
    if container.format.name in ("mpjpeg", "gxf"):  # FFmpeg mistakes their end marker for a broken frame.
        ignored.append(av.FFmpegError)
    with suppress(*ignored):
        yield from (packet for packet in container.demux(streams) if packet.size or packet.pts is not None)


def numbered_packets(container: InputContainer, stream: VideoStream, first: int = 0) -> Iterator[av.Packet]:
    """Yield the packets with their index as `pts`, so that each decoded frame tells which packet it is."""
    for index, packet in enumerate(read_packets(container, [stream]), first):
        if packet.size:
            packet.pts = packet.dts = index
            yield packet


def holds_video(path: Path) -> bool:
    """Return whether some track has a second frame. A photo and its thumbnail are two tracks of one frame."""
    with suppress(InputError), open_container(path) as container:
        tracks = video_tracks(container)
        if container.format.name not in (*_HEADERLESS, "h264", "hevc"):  # These state a size at key frames.
            tracks = [track for track in tracks if track.codec_context is None or track.width]
        if tracks and not container.format.name.endswith("_pipe"):
            frames = Counter(packet.stream_index for packet in islice(read_packets(container, tracks), 64))
            return max(frames.values(), default=0) > 1
    return False


def decodable_track(path: Path, container: InputContainer, index: int) -> VideoStream:
    """Return the track with this index, after checking its codec, frame size and colour matrix."""
    stream = container.streams[index]
    assert isinstance(stream, VideoStream)
    if stream.codec_context is None:
        raise InputError(f"{path} has a codec that cannot be decoded. Convert it to H.264.")
    width = round(stream.width * max(1, stream.sample_aspect_ratio or 1))
    if width * stream.height > MAX_PIXELS:
        raise InputError(
            f"{path} has frames of {width} × {stream.height}, and the limit is {MAX_PIXELS:,} pixels. "
            "Scale it down."
        )
    if colours := _UNSUPPORTED_COLOURS.get(stream.codec_context.colorspace):
        raise InputError(
            f"{path} stores its colours as {colours}, which mgca cannot convert to RGB. Export it again as "
            "BT.709 or HDR10. If it plays in the right colours and is only mislabelled, convert it with "
            "ffmpeg's `-vf setparams=colorspace=bt709`."
        )
    stream.codec_context.options = dict(_PIXEL_LIMIT)  # Later frames may be larger than the first.
    return stream


def picture_track(path: Path, container: InputContainer) -> VideoStream:
    """Return the track of a single picture from a folder of frames."""
    tracks = video_tracks(container)
    if not tracks or not tracks[0].width:
        raise InputError(
            f"{path} is not a picture, or is over the limit of {MAX_PIXELS:,} pixels. Replace it."
        )
    return decodable_track(path, container, tracks[0].index)


def fill_timestamps(stamps: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Replace each NaN timestamp by the time at which the previous frame ends."""
    elapsed, is_known = np.cumsum(lengths) - lengths, ~np.isnan(stamps)
    if not is_known.any():
        return elapsed
    last_known = np.maximum.accumulate(np.where(is_known, np.arange(len(stamps)), is_known.argmax()))
    return stamps[last_known] + (elapsed - elapsed[last_known])


def _takes_over(other: np.ndarray, main: np.ndarray, max_run: int) -> bool:
    """Return whether all of `other`, or `max_run` of it in a row, lie between two packets of `main`."""
    run_lengths = np.bincount(np.searchsorted(np.sort(main), other, "right"))
    return bool(run_lengths.max() >= min(len(other), max_run))


def scan_packets(path: Path, container: InputContainer) -> tuple[VideoStream, np.ndarray, np.ndarray]:
    """Return the main video track, a table of its packets in ticks, and one of the audio packets in seconds.

    The main track is the first that has more than one frame, because a cover picture is not always marked.
    """
    tracks = video_tracks(container)
    if not tracks:
        raise InputError(f"{path} has no video track. Replace or remove the file.")
    streams: list[Stream] = [*tracks, *container.streams.audio]
    ticks = {stream.index: float(stream.time_base or 0) for stream in streams}
    video_rows, audio_rows, frames = {track.index: array("d") for track in tracks}, array("d"), 0
    for packet in read_packets(container, streams):
        pts = nan if packet.pts is None else packet.pts
        length = packet.duration or 0
        if packet.stream_index in video_rows:
            frames += 1
            dts = nan if packet.dts is None else packet.dts
            row = pts, dts, length, packet.pos or 0, packet.size, packet.is_keyframe, packet.is_discard
            video_rows[packet.stream_index].extend(row)
        else:
            tick = nan if packet.is_discard else ticks[packet.stream_index]
            audio_rows.extend((frames, pts * tick, (pts + length) * tick))

    tables = {index: np.frombuffer(rows, _VIDEO_PACKET) for index, rows in video_rows.items()}
    moving = {index: table for index, table in tables.items() if np.count_nonzero(table["size"]) > 1}
    if not moving and frames and container.streams.audio:
        raise InputError(f"{path} has no video track, only sound and a cover. Replace or remove the file.")
    # A second track may play beside the main one. If it plays after it, its frames would be lost.
    if container.format.name in _HEADERLESS:  # Timestamps may restart, so compare positions in the file.
        max_run = INTERLEAVED_FRAMES
        orders = [np.maximum.accumulate(table["pos"]) for table in moving.values()]
    else:
        max_run = frames
        orders = [fill_timestamps(table["pts"], table["length"]) * ticks[i] for i, table in moving.items()]
    if any(_takes_over(order, orders[0], max_run) for order in orders[1:]):
        raise track_change_error(path)
    main = next(iter(moving or tables))
    return decodable_track(path, container, main), tables[main], np.frombuffer(audio_rows, _AUDIO_PACKET)
