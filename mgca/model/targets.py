"""ActionFormer's label assignment: which positions are positive, and what each should predict."""

from dataclasses import dataclass

import torch
from torch import Tensor

from mgca.model.packing import Positions

CENTRE_RADIUS = 1.5  # A positive is within this many strides of its instance's centre.
MAX_DISTANCE = 4  # A level regresses distances from half this many strides to this many.
TOLERANCE = 1e-3  # Two instances are the same segment if their ends differ by at most this many steps.


@dataclass(frozen=True)
class Instances:
    """The G true instances of a batch. Each field is [G], and times are in steps."""

    video: Tensor
    label: Tensor
    start: Tensor
    end: Tensor


@dataclass(frozen=True)
class Targets:
    positive: Tensor  # [P]: 1.0 or 0.0
    distances: Tensor  # [P, 2]: in strides, and zero where the position is not positive
    classes: Tensor  # [P, classes]: 1.0 for each true label


def assign(positions: Positions, instances: Instances, levels: int, classes: int) -> Targets:
    """Make a position positive if it is near an instance's centre, on the level that suits its length."""
    step, stride, level = positions.step[:, None], positions.stride[:, None], positions.level[:, None]
    before, after = step - instances.start, instances.end - step  # [P, G]
    farther = torch.maximum(before, after)
    matches = (
        (positions.video[:, None] == instances.video)
        & (torch.minimum(before, after) > 0)
        & ((before - after).abs() / 2 < CENTRE_RADIUS * stride)
        & ((farther >= MAX_DISTANCE * stride / 2) | (level == 0))
        & ((farther <= MAX_DISTANCE * stride) | (level == levels - 1))
    )
    positive = matches.any(dim=1, keepdim=True)

    # The shortest instance wins. Others with the same ends add their labels.
    shortest = torch.where(matches, instances.end - instances.start, torch.inf).argmin(dim=1, keepdim=True)
    to_start, to_end = before.gather(1, shortest), after.gather(1, shortest)
    same = matches & ((before - to_start).abs() <= TOLERANCE) & ((after - to_end).abs() <= TOLERANCE)
    one_hot = instances.label[:, None] == torch.arange(classes, device=step.device)
    return Targets(
        positive=positive.squeeze(1).float(),
        distances=torch.cat([to_start, to_end], dim=1) / stride * positive,
        classes=(same.float() @ one_hot.float()).clamp(max=1),
    )
