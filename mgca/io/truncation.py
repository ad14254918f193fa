"""Detect a truncated video file, which FFmpeg would read as a shorter video without complaint.

Most containers are a sequence of blocks that each state their length. A file is truncated if its last block
ends after the file does.
"""

from pathlib import Path

_MATROSKA_IDS = (b"\x1a\x45\xdf\xa3", b"\x18\x53\x80\x67")  # the EBML header and the segment
_ASF_ID_END = bytes.fromhex("26b2758e66cf11a6d900aa0062ce6c")  # shared by the header and the data object
_MXF_KEY_START = b"\x06\x0e\x2b\x34"


def _block_length(container: str, head: bytes, bytes_left: int) -> int:
    """Return the length of the block that starts with `head`, or 0 if it is no block or states no length."""
    if container == "mov":
        length = int.from_bytes(head[:4])
        length = int.from_bytes(head[8:16]) if length == 1 else length
        # Some cameras append data of their own, so only a box of media may be longer than the file.
        is_box = length <= bytes_left or head[4:8] in (b"mdat", b"moov", b"moof")
        return length if length >= 8 and is_box else 0
    if container == "matroska" and head[:4] in _MATROSKA_IDS and any(head[4:5]):
        width = 9 - head[4].bit_length()
        unknown = 2 ** (7 * width) - 1  # A live recording writes this in place of a length.
        length = int.from_bytes(head[4 : 4 + width]) & unknown
        return 0 if length == unknown else 4 + width + length
    if container == "avi" and head[:4] == b"RIFF":
        length = int.from_bytes(head[4:8], "little")
        return 8 + length if 0 < length < 2**32 - 1 else 0
    if container == "asf" and head[1:16] == _ASF_ID_END:
        length = int.from_bytes(head[16:24], "little")
        return length if length >= 24 else 0
    if container == "mxf" and head[:4] == _MXF_KEY_START and len(head) > 16:
        width = max(0, head[16] - 128)
        return 17 + width + (int.from_bytes(head[17 : 17 + width]) if width else head[16])
    return 0


def missing_bytes(path: Path, container: str, metadata: dict[str, str]) -> int:
    """Return how many bytes the file lacks. `container` and `metadata` are what FFmpeg reports for it."""
    size, end = path.stat().st_size, 0
    if container == "flv" and metadata.get("filesize", "").isdecimal():
        end = int(metadata["filesize"])
    with path.open("rb") as file:
        while end < size:
            file.seek(end)
            length = _block_length(container, file.read(25), size - end)
            if not length:
                break
            end += length
    return max(0, end - size)


def ends_in_zeros(path: Path) -> bool:
    """Return whether the file ends like a download that reserved its full size and never finished."""
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - 256))
        return not any(file.read())
