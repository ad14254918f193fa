"""Whether a video file ends before its own structure says that it does.

FFmpeg plays what there is of such a file, which would pass for a shorter video.
"""

from pathlib import Path
from typing import BinaryIO

_EBML, _SEGMENT = b"\x1a\x45\xdf\xa3", b"\x18\x53\x80\x67"
_MEDIA_BOXES = (b"mdat", b"moov", b"moof")
_ASF_OBJECT = bytes.fromhex("26b2758e66cf11a6d900aa0062ce6c")  # how the header's and the data's ids end
_SMPTE = b"\x06\x0e\x2b\x34"
_TAIL = 256  # bytes


def _matroska_part(file: BinaryIO, room: int) -> int | None:
    if file.read(4) not in (_EBML, _SEGMENT) or not (first := file.read(1)).strip(b"\0"):
        return None
    width = 9 - first[0].bit_length()
    unknown = 2 ** (7 * width) - 1  # as a live recording writes it
    length = int.from_bytes(first + file.read(width - 1)) & unknown
    return None if length == unknown else 4 + width + length


def _avi_part(file: BinaryIO, room: int) -> int | None:
    head = file.read(8)
    length = int.from_bytes(head[4:], "little")
    return 8 + length if head[:4] == b"RIFF" and 0 < length < 2**32 - 1 else None


def _mp4_part(file: BinaryIO, room: int) -> int | None:
    head = file.read(16)
    length = int.from_bytes(head[:4])
    length = int.from_bytes(head[8:]) if length == 1 else length
    # Some cameras append data that is no box.
    return length if length >= 8 and (length <= room or head[4:8] in _MEDIA_BOXES) else None


def _asf_part(file: BinaryIO, room: int) -> int | None:
    head = file.read(24)
    length = int.from_bytes(head[16:], "little")
    return length if head[1:16] == _ASF_OBJECT and length >= 24 else None


def _mxf_part(file: BinaryIO, room: int) -> int | None:
    if len(head := file.read(25)) < 17 or not head.startswith(_SMPTE):
        return None
    width = max(0, head[16] - 128)
    return 17 + width + (int.from_bytes(head[17 : 17 + width]) if width else head[16])


_PARTS = {"matroska": _matroska_part, "avi": _avi_part, "mov": _mp4_part, "asf": _asf_part, "mxf": _mxf_part}


def missing_bytes(path: Path, demuxer: str) -> int:
    """From the lengths that the outermost parts of the file declare."""
    size, place, part = path.stat().st_size, 0, _PARTS.get(demuxer)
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
