"""Whether a video file ends before its own structure says that it does.

FFmpeg plays what there is of such a file, which would pass for a shorter video.
"""

from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO

_EBML, _SEGMENT = b"\x1a\x45\xdf\xa3", b"\x18\x53\x80\x67"
_MEDIA_BOXES = (b"mdat", b"moov", b"moof")
_TAIL = 256  # bytes


def _matroska_part(file: BinaryIO) -> int | None:
    if file.read(4) not in (_EBML, _SEGMENT) or not (first := file.read(1)).strip(b"\0"):
        return None
    width = 9 - first[0].bit_length()
    unknown = 2 ** (7 * width) - 1  # as a live recording writes it
    length = int.from_bytes(first + file.read(width - 1)) & unknown
    return None if length == unknown else 4 + width + length


def _avi_part(file: BinaryIO) -> int | None:
    head = file.read(8)
    length = int.from_bytes(head[4:], "little")
    return 8 + length if head[:4] == b"RIFF" and 0 < length < 2**32 - 1 else None


def _mp4_part(file: BinaryIO, room: int) -> int | None:
    head = file.read(16)
    length = int.from_bytes(head[:4])
    length = int.from_bytes(head[8:]) if length == 1 else length
    # Some cameras append data that is no box.
    return length if length >= 8 and (length <= room or head[4:8] in _MEDIA_BOXES) else None


_PARTS: dict[str, Callable[[BinaryIO, int], int | None]] = {
    "matroska": lambda file, _: _matroska_part(file),
    "avi": lambda file, _: _avi_part(file),
    "mov": _mp4_part,
}


def missing_bytes(path: Path, demuxer: str) -> int:
    """From the lengths that the outermost parts of an MP4, MOV, Matroska, WebM or AVI file declare."""
    size, place, part = path.stat().st_size, 0, _PARTS.get(demuxer.partition(",")[0])
    with path.open("rb") as file:
        while part and place < size:
            file.seek(place)
            if (length := part(file, size - place)) is None:
                break
            place += length
    return max(0, place - size)


def ends_in_zeros(path: Path) -> bool:
    """As a download does that was given its full size first, and never finished."""
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - _TAIL))
        return not any(file.read())
