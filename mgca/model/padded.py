"""Adapters for a researcher's own backbone or head (see docs/extending.md).

Those take padded [videos, steps, channels] tensors, while the network keeps its videos end to end.
"""

import math
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from mgca.config.parts import Part
from mgca.config.settings import Network
from mgca.errors import InputError
from mgca.model.packing import PADDING, Batch, Positions
from mgca.model.targets import Targets
from mgca.precision import fast_precision


@dataclass(frozen=True)
class PaddedTargets:
    """The targets for a head's loss. Along the positions, the levels follow each other, the finest first."""

    mask: Tensor  # [videos, positions]: False on padding
    step: Tensor  # [videos, positions]: where a position stands, in steps of level 0
    stride: Tensor  # [videos, positions]
    positive: Tensor  # [videos, positions]: 1.0 near an instance's centre, on the level that suits it
    distances: Tensor  # [videos, positions, 2]: from a positive to its instance's ends, in strides
    classes: Tensor  # [videos, positions, base classes]: 1.0 for a positive's labels


@dataclass(frozen=True)
class HeadOutput:
    values: Tensor  # [P, outputs]
    loss: Callable[[Targets], Tensor]


def _unpack_level(x: Tensor, batch: Batch, level: int) -> Tensor:
    """Turn one level's [T / 2^level, ...] into [videos, steps, ...], padded with zeros."""
    stride = 2**level
    videos = [
        x[start // stride : math.ceil((start + length) / stride)]
        for start, length in zip(batch.starts, batch.lengths, strict=True)
    ]
    return pad_sequence(videos, batch_first=True)


def _unpack(x: Tensor, batch: Batch, levels: int) -> list[Tensor]:
    """Turn [P, ...] into a [videos, steps, ...] for each level."""
    sizes = [len(batch.video) // 2**level for level in range(levels)]
    return [_unpack_level(rows, batch, level) for level, rows in enumerate(x.split(sizes))]


def _repack(padded: Sequence[Tensor], batch: Batch, levels: int, part: Part) -> list[Tensor]:
    """Turn each level's [videos, steps, channels], as `part` gave it, into [T / 2^level, channels]."""
    expected = [math.ceil(max(batch.lengths) / 2**level) for level in range(levels)]
    if any(x.ndim != 3 for x in padded) or [x.shape[1] for x in padded] != expected:
        raise InputError(
            f"{part.use} gave levels of shapes {[tuple(x.shape) for x in padded]}. Give [videos, steps, "
            f"channels], with {expected} steps: each level has half of the last, rounded up."
        )
    packed = []
    for level, x in enumerate(padded):
        video, step = batch.video[:: 2**level], batch.step[:: 2**level] // 2**level
        packed.append(x[video, step].float().where(video[:, None] != PADDING, 0))
    return packed


def _part_precision(network: Network, device: torch.device) -> AbstractContextManager[None]:
    """Parts use bfloat16 only on a GPU. On a CPU, autocast would give their LayerNorms wrong gradients."""
    return fast_precision(device, network.bf16 and device.type == "cuda")


class PaddedBackbone(nn.Module):
    def __init__(self, part: Part, network: Network, inputs: int) -> None:
        super().__init__()
        self.part, self.network = part, network
        self.module = part.load()(inputs, network.width, network.levels)

    def forward(self, batch: Batch) -> list[Tensor]:
        features = _unpack_level(batch.features, batch, 0)
        mask = _unpack_level(batch.video != PADDING, batch, 0)
        with _part_precision(self.network, features.device):
            pyramid, _ = self.module(features, mask)
        return _repack(pyramid, batch, self.network.levels, self.part)


class PaddedHead(nn.Module):
    def __init__(self, part: Part, network: Network, classes: int) -> None:
        super().__init__()
        self.part, self.network = part, network
        self.module = part.load()(network.width, classes)

    def forward(self, x: Tensor, batch: Batch, positions: Positions) -> HeadOutput:
        levels = self.network.levels
        pyramid, masks = _unpack(x, batch, levels), _unpack(positions.mask, batch, levels)
        with _part_precision(self.network, x.device):
            outputs = [self.module(level, mask).float() for level, mask in zip(pyramid, masks, strict=True)]

        def loss(targets: Targets) -> Tensor:
            fields = [positions.mask, positions.step, positions.stride]
            fields += [targets.positive, targets.distances, targets.classes]
            padded = [torch.cat(_unpack(field, batch, levels), dim=1) for field in fields]
            return self.module.loss(torch.cat(outputs, dim=1), PaddedTargets(*padded))

        return HeadOutput(torch.cat(_repack(outputs, batch, levels, self.part)), loss)
