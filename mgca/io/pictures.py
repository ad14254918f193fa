"""From a decoded frame to the picture that a player shows."""

import struct

from av.sidedata.sidedata import SideDataContainer
from av.video import VideoFrame, VideoStream
from av.video.reformatter import Interpolation
from PIL.Image import Image, Transpose, fromarray

_SCALING = Interpolation.BICUBIC | Interpolation.FULL_CHR_H_INT
_LONGEST = 32  # times the shorter side; a thinner strip is squashed


def upright_picture(frame: VideoFrame, stream: VideoStream, side: int | None = None) -> Image:
    """In RGB with square pixels. Given its shorter `side`, it is scaled and converted in one pass."""
    size = [float(frame.width * (stream.sample_aspect_ratio or 1)), frame.height]
    if side is not None:
        size = [side * min(length / min(size), _LONGEST) for length in size]
    width, height = (max(1, round(length)) for length in size)
    scaled = frame.reformat(width, height, "rgb24", interpolation=_SCALING, threads=1)
    picture = fromarray(scaled.to_ndarray())
    # Not `frame.side_data`, whose reference cycle would keep the frame in memory.
    if (matrix := SideDataContainer(frame).get("DISPLAYMATRIX")) is not None:  # type: ignore[call-arg]
        a, b, _, c, d = struct.unpack_from("5i", bytes(matrix))
        if a * d < b * c:  # it mirrors; `rotation` is of its first row, which this flip leaves alone
            picture = picture.transpose(Transpose.FLIP_TOP_BOTTOM)
    return picture.rotate(frame.rotation, expand=True)
