"""A researcher's backbone or head, which sees padded tensors and masks, fitted to the network's rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from mgca.config.parts import Part
from mgca.config.settings import Network
from mgca.errors import InputError
from mgca.model.packing import Layout
from mgca.model.targets import Targets
from mgca.precision import fast_precision


@dataclass(frozen=True)
class PaddedTargets:
    """For a head's loss. Along the positions, the levels follow each other, the finest first."""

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


def _padded(rows: Tensor, layout: Layout) -> list[Tensor]:
    """[P, ...] as a [videos, steps, ...] for each level, with zeros for padding."""
    levels = []
    for depth, (level, own) in enumerate(
        zip(layout.levels, rows.split([len(one.video) for one in layout.levels]), strict=True)
    ):
        spare = own.new_zeros(
            layout.videos + 1, level.longest, *own.shape[1:]
        )  # the last takes the blank rows
        levels.append(spare.index_put((level.video, level.step >> depth), own)[:-1])
    return levels


def _packed(levels: Sequence[Tensor], layout: Layout, part: Part) -> list[Tensor]:
    wanted, given = [level.longest for level in layout.levels], [x.shape[1] for x in levels]
    if given != wanted or any(x.ndim != 3 for x in levels):
        raise InputError(
            f"{part.use} gave levels of shapes {[tuple(x.shape) for x in levels]}. Give [videos, steps, "
            f"channels], with {wanted} steps: each level has half of the last, rounded up."
        )
    return [
        torch.where(level.video[:, None] >= 0, x[level.video, level.step >> depth], 0)
        for depth, (x, level) in enumerate(zip(levels, layout.levels, strict=True))
    ]


class PaddedBackbone(nn.Module):
    def __init__(self, part: Part, network: Network, inputs: int) -> None:
        super().__init__()
        self._part, self.module = part, part.load()(inputs, network.width, network.levels)

    def forward(self, videos: Sequence[Tensor], layout: Layout, precision: torch.dtype) -> Tensor:
        mask = _padded(layout.positions.video >= 0, layout)[0]
        with fast_precision(mask.device, precision == torch.bfloat16):
            levels, _ = self.module(pad_sequence(list(videos), batch_first=True), mask)
        return torch.cat(_packed(levels, layout, self._part)).to(precision)


class PaddedHead(nn.Module):
    def __init__(self, part: Part, width: int, classes: int) -> None:
        super().__init__()
        self._part, self.module = part, part.load()(width, classes)

    def forward(self, x: Tensor, layout: Layout) -> HeadOutput:
        positions = layout.positions
        levels = zip(_padded(x, layout), _padded(positions.video >= 0, layout), strict=True)
        with fast_precision(x.device, x.dtype == torch.bfloat16):
            outputs = [self.module(level, mask).float() for level, mask in levels]

        def loss(targets: Targets) -> Tensor:
            fields = positions.video >= 0, positions.step, positions.stride, *vars(targets).values()
            padded = PaddedTargets(*(torch.cat(_padded(rows, layout), dim=1) for rows in fields))
            return self.module.loss(torch.cat(outputs, dim=1), padded)

        return HeadOutput(torch.cat(_packed(outputs, layout, self._part)), loss)
