"""Packing a batch: its videos lie end to end in one [T, channels] tensor, with zeros between them.

Each video starts at a multiple of the last level's stride, and at least one such stride of padding follows
it. So on every level a convolution of kernel 3 sees zeros past a video's ends, and never another video.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

PADDING = -1  # This stands for the video's index at a step that belongs to no video.


@dataclass(frozen=True)
class Batch:
    features: Tensor  # [T, D]
    video: Tensor  # [T]: the index of each step's video, or PADDING
    step: Tensor  # [T]: each step's number in its own video
    starts: tuple[int, ...]  # where each video starts along T
    lengths: tuple[int, ...]


@dataclass(frozen=True)
class Positions:
    """The P positions of all pyramid levels of a batch, the finest level first. Each field is [P]."""

    video: Tensor
    step: Tensor  # in steps of level 0
    level: Tensor

    @classmethod
    def of(cls, batch: Batch, levels: int) -> "Positions":
        videos = [batch.video[:: 2**level] for level in range(levels)]
        steps = [batch.step[:: 2**level] for level in range(levels)]
        numbers = [torch.full_like(video, level) for level, video in enumerate(videos)]
        return cls(torch.cat(videos), torch.cat(steps).float(), torch.cat(numbers))

    @property
    def mask(self) -> Tensor:
        """This is False on padding."""
        return self.video != PADDING

    @property
    def stride(self) -> Tensor:
        return 2.0**self.level


def _round_up(size: int, multiple: int) -> int:
    return math.ceil(size / multiple) * multiple


def padded_length(steps: int, device: torch.device) -> int:
    """Round a batch's length up to one of a few, since compilers and kernel libraries work anew for each.

    A GPU gets 512, 768, 1024, 1536 and so on. A CPU pays for all padding, so it gets multiples of 32.
    """
    if device.type == "cpu":
        return _round_up(steps, 32)
    steps = max(steps, 512)
    return _round_up(steps, 2 ** (int(math.log2(steps)) - 1))


def pack(videos: Sequence[Tensor], levels: int, first_step: int = 0) -> Batch:
    """Pack videos of [steps, D] each. If they are parts of longer ones, they begin at `first_step`."""
    device, stride = videos[0].device, 2 ** (levels - 1)
    starts, end = [], 0
    for features in videos:
        starts.append(end)
        end += _round_up(len(features), stride) + stride
    total = _round_up(padded_length(end, device), stride)

    packed = videos[0].new_zeros(total, videos[0].shape[1])
    video, step = torch.full((total,), PADDING), torch.zeros(total, dtype=torch.long)
    for index, (start, features) in enumerate(zip(starts, videos, strict=True)):
        rows = slice(start, start + len(features))
        packed[rows] = features
        video[rows] = index
        step[rows] = first_step + torch.arange(len(features))
    video, step = video.to(device, non_blocking=True), step.to(device, non_blocking=True)
    return Batch(packed, video, step, tuple(starts), tuple(map(len, videos)))
