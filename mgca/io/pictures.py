"""Convert a decoded frame to the upright RGB picture that a player would show.

FFmpeg's scaler converts ordinary colours. This module adds HDR tone mapping, wide gamuts and rare colour
matrices, as well as deinterlacing, the pixel aspect ratio and rotation.
"""

import struct
from dataclasses import dataclass
from fractions import Fraction
from functools import cache

import numpy as np
from av.filter import Graph
from av.sidedata.sidedata import SideDataContainer
from av.video import VideoFrame, VideoStream
from av.video.reformatter import (
    ColorPrimaries,
    ColorRange,
    Colorspace,
    ColorTrc,
    Interpolation,
    VideoReformatter,
)
from PIL.Image import Image, Transpose, fromarray

_MAX_ASPECT_RATIO = 32  # A longer strip is squashed to this ratio when it is scaled.
_MIN_SHRINK_FACTOR = 3
# These are colour matrices that FFmpeg's scaler lacks, by their numbers in ITU-T H.273.
_RESERVED, _YCGCO, _CONSTANT_LUMINANCE, _DERIVED = 3, 8, 10, (12, 13)
_PQ, _HLG = ColorTrc.SMPTE2084, ColorTrc.ARIB_STD_B67
_HDR_WHITE = 203  # diffuse white in cd/m², by BT.2408
_KNEE = 0.5  # Tone mapping compresses light above this fraction of white.
_SDR_GAMMA = 2.4  # by BT.1886
_LUMINANCE = np.array([0.2627, 0.6780, 0.0593], "f4")
_BT2020_TO_BT709 = np.array(
    [[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]], "f4"
)
_P3_TO_BT709 = np.array([[1.2249, -0.2249, 0], [-0.0421, 1.0421, 0], [-0.0196, -0.0786, 1.0983]], "f4")


@cache
def _linear_light_table(transfer: int) -> np.ndarray:
    """Map each 16-bit signal to linear light by BT.2100. White is 1, except that HLG gives scene light."""
    signal = np.linspace(0, 1, 2**16)
    if transfer == _PQ:
        root = signal ** (32 / 2523)
        ratio = np.maximum(root - 107 / 128, 0) / (2413 / 128 - 299 / 16 * root)
        light = 10_000 / _HDR_WHITE * ratio ** (8192 / 1305)
    elif transfer == _HLG:
        bright = (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12
        light = np.where(signal <= 0.5, signal**2 / 3, bright)
    else:
        light = signal**_SDR_GAMMA
    return light.astype(np.float32)


def _to_sdr(signal: np.ndarray, transfer: int, primaries: int) -> np.ndarray:
    """Convert 16-bit RGB to 8-bit BT.709."""
    light = _linear_light_table(transfer).take(signal.reshape(-1, 3).T)
    if transfer == _HLG:  # Show the scene as a screen of 1,000 cd/m² would.
        light *= 1000 / _HDR_WHITE * (_LUMINANCE @ light) ** 0.2
    if primaries != ColorPrimaries.BT709:
        matrix = _P3_TO_BT709 if primaries == ColorPrimaries.SMPTE432 else _BT2020_TO_BT709
        light = np.maximum(matrix @ light, 0)
    if transfer in (_PQ, _HLG):  # Scale all three channels by one factor, to keep the hue.
        excess = np.maximum(light.max(axis=0) - _KNEE, 0)
        light *= (_KNEE + (1 - _KNEE) * excess / (excess + 1 - _KNEE)) / (_KNEE + excess)
    return (np.minimum(light, 1) ** (1 / _SDR_GAMMA) * 255 + 0.5).astype(np.uint8).T.reshape(signal.shape)


def _ycgco_to_rgb(frame: VideoFrame) -> np.ndarray:
    """Convert a frame of 16-bit YCgCo planes to 16-bit RGB."""
    luma, green, orange = (
        np.frombuffer(bytes(plane), "<u2").reshape(plane.height, -1)[:, : plane.width] / np.float32(256)
        for plane in frame.planes
    )
    black, span = (0, 255) if frame.color_range == ColorRange.JPEG else (16, 219)
    green, orange = green - 128, orange - 128
    rgb = np.dstack([luma - green + orange, luma + green, luma - green - orange])
    return (np.clip((rgb - black) / span, 0, 1) * 65535).astype(np.uint16)


def _substitute_matrix(frame: VideoFrame) -> Colorspace | None:
    """If the scaler lacks the frame's colour matrix, return the nearest one that it has."""
    if frame.colorspace not in (_RESERVED, _YCGCO, _CONSTANT_LUMINANCE, *_DERIVED):
        return None
    is_bt2020 = frame.color_primaries == ColorPrimaries.BT2020 or frame.colorspace == _CONSTANT_LUMINANCE
    return Colorspace.BT2020 if is_bt2020 else Colorspace.ITU709


def _to_rgb(frame: VideoFrame, width: int | None = None, height: int | None = None) -> np.ndarray:
    """Return the frame as 8-bit RGB of shape [height, width, 3], at its own size if none is given."""
    is_wide = frame.color_primaries == ColorPrimaries.BT2020
    is_sdr = not is_wide and frame.color_trc not in (_PQ, _HLG)
    matrix = _substitute_matrix(frame)

    def convert(pixel_format: str, interpolation: int | None) -> VideoFrame:
        return frame.reformat(width, height, pixel_format, matrix, matrix, interpolation, threads=1)

    bicubic = Interpolation.BICUBIC | Interpolation.FULL_CHR_H_INT
    if frame.colorspace == _YCGCO:
        signal = _ycgco_to_rgb(convert("yuv444p16le", bicubic))
    elif is_sdr:
        return convert("rgb24", bicubic if width else None).to_ndarray()
    else:
        signal = convert("rgb48le", bicubic).to_ndarray()
    return _to_sdr(signal, frame.color_trc, ColorPrimaries.BT709 if is_sdr else frame.color_primaries)


def _top_field(frame: VideoFrame) -> VideoFrame:
    """Keep one field of an interlaced frame. The two show different moments, and would look like a comb."""
    graph = Graph()
    graph.threads = 1
    source = graph.add_buffer(None, frame.width, frame.height, frame.format, time_base=Fraction(1))
    graph.link_nodes(source, graph.add("field"), graph.add("buffersink")).configure()
    graph.vpush(frame)
    return graph.vpull()


def upright_picture(frame: VideoFrame, stream: VideoStream, side: int | None = None) -> Image:
    """Return the frame in RGB with square pixels, and scale its shorter side to `side` if that is given."""
    source = _top_field(frame) if frame.interlaced_frame else frame
    size = float(frame.width * (stream.sample_aspect_ratio or 1)), frame.height
    if side is None:
        picture = fromarray(_to_rgb(source)).resize((max(1, round(size[0])), frame.height))
    else:
        width, height = (round(side * min(length / min(size), _MAX_ASPECT_RATIO)) for length in size)
        picture = fromarray(_to_rgb(source, width, height))
    return _turn_upright(picture, frame)


def _turn_upright(picture: Image, frame: VideoFrame) -> Image:
    # `frame.side_data` would create a reference cycle that keeps the frame in memory.
    matrix = SideDataContainer(frame).get("DISPLAYMATRIX")  # type: ignore[call-arg]
    if matrix is not None:
        a, b, _, c, d = struct.unpack_from("5i", bytes(matrix))
        if a * d < b * c:  # The matrix mirrors. This flip keeps its first row, which gives `frame.rotation`.
            picture = picture.transpose(Transpose.FLIP_TOP_BOTTOM)
    return picture.rotate(frame.rotation, expand=True)


@dataclass(frozen=True)
class Frame:
    """A decoded frame, which each encoder converts as it needs. It is valid until the next one is read."""

    decoded: VideoFrame
    stream: VideoStream
    time: float  # when it appears, in seconds
    scaler: VideoReformatter  # All frames of a video share this, since it is slow to set up.

    def picture(self, side: int | None = None) -> Image:
        """Return the upright picture, with its shorter side shrunk to `side` only if it is much longer.

        CLIP's features depend on how a small frame's colour is interpolated (the cosine can fall to 0.9), and
        the stored models were trained on frames that were converted at their own size.
        """
        frame = self.decoded
        is_large = side is not None and min(frame.width, frame.height) >= _MIN_SHRINK_FACTOR * side
        return upright_picture(frame, self.stream, side if is_large else None)

    def grey_square(self, size: int) -> tuple[np.ndarray, float]:
        """Return the upright frame's brightness, squeezed into a square, and its true width / height."""
        frame, matrix = self.decoded, _substitute_matrix(self.decoded)
        grey = self.scaler.reformat(frame, size, size, "gray", matrix, matrix, Interpolation.AREA, threads=1)
        upright = _turn_upright(fromarray(grey.to_ndarray()), frame).resize((size, size))
        aspect = float(frame.width * (self.stream.sample_aspect_ratio or 1)) / frame.height
        return np.asarray(upright), 1 / aspect if frame.rotation % 180 == 90 else aspect
