"""Opening a video file so that FFmpeg sees its bytes and nothing else."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from io import FileIO
from itertools import islice
from pathlib import Path

import av
from av.container import Flags, InputContainer
from av.stream import Disposition, Stream
from av.video import VideoStream

from mgca.errors import InputError
from mgca.io.colour import require_known_matrix
from mgca.limits import PIXELS

# With no protocol allowed, no demuxer can open another file or address, whatever its input names.
_OPTIONS = {
    "protocol_whitelist": "none",
    "flv_full_metadata": "1",
    "max_pixels": str(2 * PIXELS),
}  # rows are padded
_GLANCE = 64  # packets
_BUFFER = 2**16  # bytes


@contextmanager
def open_container(path: Path) -> Iterator[InputContainer]:
    try:
        file = FileIO(path)
    except OSError as error:
        raise InputError(f"{path} cannot be read ({error.strerror}). Check the path.") from None
    file.name = ""  # so the format is told from the content, and a name is never a pattern
    try:
        with file, av.open(file, "r", options=_OPTIONS, metadata_errors="ignore", buffer_size=_BUFFER) as box:
            box.flags &= ~Flags.gen_pts.value  # type: ignore[operator]
            yield box
    except (av.FFmpegError, OSError) as error:
        raise InputError(
            f"{path} cannot be read as video ({error.strerror}). Replace it, or if it is a playlist, give "
            "the videos that it lists."
        ) from None


def picture_tracks(container: InputContainer) -> list[VideoStream]:
    return [one for one in container.streams.video if Disposition.attached_pic not in one.disposition]


def packets_of(container: InputContainer, streams: Sequence[Stream]) -> Iterator[av.Packet]:
    """An empty one repeats the frame before it. PyAV's last is no part of the file."""
    # FFmpeg takes the mark that ends a webcam's stream, or a GXF file, for a broken frame.
    with suppress(*[av.FFmpegError] * (container.format.name in ("mpjpeg", "gxf"))):
        yield from (one for one in container.demux(list(streams)) if one.size or one.pts is not None)


def numbered_packets(container: InputContainer, stream: VideoStream, first: int = 0) -> Iterator[av.Packet]:
    """Each packet's `pts` becomes its place in the timeline, which its frame then carries."""
    for number, packet in enumerate(packets_of(container, [stream]), first):
        if packet.size:
            packet.pts = packet.dts = number
            yield packet


def holds_video(path: Path) -> bool:
    """Whether a track of its pictures has a second frame. A photo's file may hold its thumbnail too."""
    with suppress(InputError), open_container(path) as container:
        is_ts = container.format.name == "mpegts"  # whose size is unknown until a key frame comes
        tracks = [one for one in picture_tracks(container) if is_ts or one.codec_context is None or one.width]
        if tracks and not container.format.name.endswith("_pipe"):
            frames = Counter(one.stream_index for one in islice(packets_of(container, tracks), _GLANCE))
            return max(frames.values(), default=0) > 1
    return False


def decodable_track(path: Path, container: InputContainer, index: int) -> VideoStream:
    stream = container.streams[index]
    assert isinstance(stream, VideoStream)
    if stream.codec_context is None:
        raise InputError(f"{path} has a codec that cannot be decoded. Convert it to H.264.")
    width = round(stream.width * max(1, stream.sample_aspect_ratio or 1))
    if width * stream.height > PIXELS:
        raise InputError(
            f"{path} has frames of {width} × {stream.height}, and the limit is {PIXELS:,} pixels. "
            "Scale it down."
        )
    require_known_matrix(path, stream.codec_context.colorspace)
    stream.codec_context.options = {"max_pixels": _OPTIONS["max_pixels"]}  # later frames may grow
    return stream


def no_frames(path: Path) -> InputError:
    return InputError(f"{path} holds no frames that can be decoded. Replace or remove the file.")


def only_picture(path: Path, container: InputContainer) -> VideoStream:
    """The track of one of a folder's frames."""
    if not (tracks := picture_tracks(container)) or not tracks[0].width:
        raise InputError(f"{path} is no picture, or is past the limit of {PIXELS:,} pixels. Replace it.")
    return decodable_track(path, container, tracks[0].index)
