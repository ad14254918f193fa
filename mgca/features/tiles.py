"""How an encoder of square pictures sees a whole frame."""

import math

import numpy as np
from PIL.Image import Image, Resampling

_SQUASHED = 1.15  # a frame that is this nearly square is one tile
_MOST = 16


def tile_count(picture: Image) -> int:
    shape = max(picture.size) / min(picture.size)
    return 1 if shape <= _SQUASHED else min(math.ceil(shape), _MOST)


def tiles_of(picture: Image, count: int, size: int) -> list[Image]:
    """`count` squares of `size` pixels that cover the picture, from one end to the other."""
    width, height = picture.size
    length = max(min(width, height), max(width, height) / count)
    ends = np.linspace(length, max(width, height), count).tolist()
    boxes = [
        (end - length, 0, end, height) if width > height else (0, end - length, width, end) for end in ends
    ]
    return [picture.resize((size, size), Resampling.BICUBIC, box) for box in boxes]
