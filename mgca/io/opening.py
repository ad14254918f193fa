"""Opening a video file so that FFmpeg sees its bytes and nothing else."""

from collections.abc import Iterator
from contextlib import contextmanager
from io import FileIO
from pathlib import Path

import av
from av.container import Flags, InputContainer
from av.stream import Disposition
from av.video import VideoStream

from mgca.errors import InputError
from mgca.io.colour import require_known_matrix
from mgca.limits import PIXELS

# With no protocol allowed, no demuxer can open another file or address, whatever its input names.
_OPTIONS = {"protocol_whitelist": "none", "max_pixels": str(2 * PIXELS)}  # rows are padded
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


def require_small_frames(path: Path, width: int, height: int) -> None:
    if width * height > PIXELS:
        raise InputError(
            f"{path} has frames of {width} × {height}, and the limit is {PIXELS:,} pixels. Scale it down."
        )


def decodable_track(path: Path, container: InputContainer, index: int) -> VideoStream:
    stream = container.streams[index]
    assert isinstance(stream, VideoStream)
    if stream.codec_context is None:
        raise InputError(f"{path} has a codec that cannot be decoded. Convert it to H.264.")
    require_small_frames(path, round(stream.width * max(1, stream.sample_aspect_ratio or 1)), stream.height)
    require_known_matrix(path, stream.codec_context.colorspace)
    stream.codec_context.options = {"max_pixels": _OPTIONS["max_pixels"]}  # later frames may grow
    return stream


def no_frames(path: Path) -> InputError:
    return InputError(f"{path} holds no frames. Replace or remove the file.")
