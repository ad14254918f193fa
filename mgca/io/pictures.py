"""From a decoded frame to the picture that a player shows."""

import struct
from fractions import Fraction

from av.filter import Graph
from av.sidedata.sidedata import SideDataContainer
from av.video import VideoFrame, VideoStream
from PIL.Image import Image, Transpose, fromarray

from mgca.io.colour import scaled_rgb

_LONGEST = 32  # times the shorter side; a thinner strip is squashed
_LARGE = 3  # times the side that is wanted


def _one_field(frame: VideoFrame) -> VideoFrame:
    """The two fields of an interlaced frame are two moments, which would show as a comb."""
    graph = Graph()
    graph.threads = 1
    source = graph.add_buffer(None, frame.width, frame.height, frame.format, time_base=Fraction(1))
    graph.link_nodes(source, graph.add("field"), graph.add("buffersink")).configure()
    graph.vpush(frame)
    return graph.vpull()


def upright_picture(frame: VideoFrame, stream: VideoStream, side: int | None = None) -> Image:
    """In RGB with square pixels. Given its shorter `side`, it is scaled and converted in one pass."""
    size = [float(frame.width * (stream.sample_aspect_ratio or 1)), frame.height]
    if side is not None:
        size = [side * min(length / min(size), _LONGEST) for length in size]
    width, height = (max(1, round(length)) for length in size)
    source = _one_field(frame) if frame.interlaced_frame else frame
    converted = (source.width, source.height) if side is None else (width, height)
    picture = fromarray(scaled_rgb(source, *converted)).resize((width, height))
    # Not `frame.side_data`, whose reference cycle would keep the frame in memory.
    if (matrix := SideDataContainer(frame).get("DISPLAYMATRIX")) is not None:  # type: ignore[call-arg]
        a, b, _, c, d = struct.unpack_from("5i", bytes(matrix))
        if a * d < b * c:  # it mirrors; `rotation` is of its first row, which this flip leaves alone
            picture = picture.transpose(Transpose.FLIP_TOP_BOTTOM)
    return picture.rotate(frame.rotation, expand=True)


def picture_to_encode(frame: VideoFrame, stream: VideoStream, side: int | None) -> Image:
    """A large frame is shrunk to `side`, and any other keeps its size.

    CLIP's features follow how a small frame's colour is interpolated, down to a cosine of 0.9, and
    models were trained on the plain conversion.
    """
    is_large = side is not None and min(frame.width, frame.height) >= _LARGE * side
    return upright_picture(frame, stream, side if is_large else None)
