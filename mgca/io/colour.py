"""Colours that swscale does not turn into ordinary RGB: HDR, wide gamuts and rare matrices.

The numbers that name them are those of H.273, which FFmpeg uses too.
"""

from functools import cache
from pathlib import Path

import numpy as np
from av.video import VideoFrame
from av.video.reformatter import ColorPrimaries, ColorRange, Colorspace, ColorTrc, Interpolation

from mgca.errors import InputError

_RESERVED, _YCGCO, _CONSTANT_LUMINANCE, _DERIVED = 3, 8, 10, (12, 13)
_REFUSED = {11: "SMPTE 2085", 14: "ICtCp", 15: "Dolby Vision's IPT", 16: "YCgCo-Re", 17: "YCgCo-Ro"}
_PQ, _HLG = ColorTrc.SMPTE2084, ColorTrc.ARIB_STD_B67
_WHITE = 203  # cd/m², the diffuse white of HDR by BT.2408
_KNEE = 0.5  # of white; brighter light is rolled off
_GAMMA = 2.4  # of an SDR screen, by BT.1886
_LUMINANCE = np.array([0.2627, 0.6780, 0.0593], "f4")
_FROM_2020 = np.array(
    [[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]], "f4"
)
_FROM_P3 = np.array([[1.2249, -0.2249, 0], [-0.0421, 1.0421, 0], [-0.0196, -0.0786, 1.0983]], "f4")


def require_known_matrix(path: Path, matrix: int) -> None:
    if name := _REFUSED.get(matrix):
        raise InputError(
            f"{path} stores its colours as {name}, which cannot be turned into RGB here. Export it from "
            "its own program as BT.709 or HDR10. If it plays in the right colours and is only mislabelled, "
            "convert it with ffmpeg's `-vf setparams=colorspace=bt709`."
        )


@cache
def _light(transfer: int) -> np.ndarray:
    """For each 16-bit signal, its light as a share of white's, by BT.2100. HLG's is the scene's."""
    signal = np.linspace(0, 1, 2**16)
    if transfer == _PQ:
        root = signal ** (32 / 2523)
        light = (
            10_000
            / _WHITE
            * (np.maximum(root - 107 / 128, 0) / (2413 / 128 - 299 / 16 * root)) ** (8192 / 1305)
        )
    elif transfer == _HLG:
        light = np.where(
            signal <= 0.5, signal**2 / 3, (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12
        )
    else:
        light = signal**_GAMMA
    return light.astype(np.float32)


def _as_sdr(signal: np.ndarray, transfer: int, primaries: int) -> np.ndarray:
    """From 16 bits to the 8 of BT.709."""
    light = _light(transfer).take(signal.reshape(-1, 3).T)
    if transfer == _HLG:  # as a screen of 1,000 cd/m² shows it
        light *= 1000 / _WHITE * (_LUMINANCE @ light) ** 0.2
    if primaries != ColorPrimaries.BT709:
        light = np.maximum((_FROM_P3 if primaries == ColorPrimaries.SMPTE432 else _FROM_2020) @ light, 0)
    if transfer in (_PQ, _HLG):  # one factor for all three channels keeps the hue
        above = np.maximum(light.max(axis=0) - _KNEE, 0)
        light *= (_KNEE + (1 - _KNEE) * above / (above + 1 - _KNEE)) / (_KNEE + above)
    return (np.minimum(light, 1) ** (1 / _GAMMA) * 255 + 0.5).astype(np.uint8).T.reshape(signal.shape)


def _from_ycgco(planes: VideoFrame) -> np.ndarray:
    """From planes of 16 bits to RGB of 16."""
    luma, green, orange = (
        np.frombuffer(bytes(one), "<u2").reshape(one.height, -1)[:, : one.width] / np.float32(256)
        for one in planes.planes
    )
    black, span = (0, 255) if planes.color_range == ColorRange.JPEG else (16, 219)
    green, orange = green - 128, orange - 128
    rgb = np.dstack([luma - green + orange, luma + green, luma - green - orange])
    return (np.clip((rgb - black) / span, 0, 1) * 65535).astype(np.uint16)


def scaled_rgb(frame: VideoFrame, width: int, height: int) -> np.ndarray:
    """[height, width, 3] bytes. Whatever swscale leaves to do is done after scaling."""
    is_wide = frame.color_primaries == ColorPrimaries.BT2020
    matrix = None
    if frame.colorspace in (_RESERVED, _YCGCO, _CONSTANT_LUMINANCE, *_DERIVED):  # the nearest that it knows
        matrix = (
            Colorspace.BT2020 if is_wide or frame.colorspace == _CONSTANT_LUMINANCE else Colorspace.ITU709
        )

    def scaled(layout: str) -> VideoFrame:
        scaling = Interpolation.BICUBIC | Interpolation.FULL_CHR_H_INT
        return frame.reformat(width, height, layout, matrix, matrix, scaling, threads=1)

    is_plain, is_ycgco = not is_wide and frame.color_trc not in (_PQ, _HLG), frame.colorspace == _YCGCO
    if is_plain and not is_ycgco:
        if (width, height) == (frame.width, frame.height):
            return frame.reformat(None, None, "rgb24", matrix, matrix, threads=1).to_ndarray()
        return scaled("rgb24").to_ndarray()
    signal = _from_ycgco(scaled("yuv444p16le")) if is_ycgco else scaled("rgb48le").to_ndarray()
    return _as_sdr(signal, frame.color_trc, ColorPrimaries.BT709 if is_plain else frame.color_primaries)
