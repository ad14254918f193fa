"""What each position should predict, given the annotated instances."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import one_hot

from mgca.model.detector import Outputs, Positions

_CENTRE_RADIUS = 1.5  # strides
_FIRST_RANGE = 4  # level 0 regresses up to this many steps, and each further level twice as far
_SAME = 1e-3  # steps


@dataclass(frozen=True)
class Instances:
    """The instances of a batch; there is at least one. Fields are [G], and times are in steps."""

    video: Tensor
    label: Tensor
    start: Tensor
    end: Tensor
    disguised: Tensor  # [videos]: True where the classifier is not taught


@dataclass(frozen=True)
class Targets:
    positive: Tensor  # [P], 1.0 or 0.0
    distances: Tensor  # [P, 2] in strides; zero where not positive
    classes: Tensor  # [P, classes], 1.0 for each true label


def assign(positions: Positions, instances: Instances, levels: int, classes: int) -> Targets:
    """A position is positive near an instance's centre, on the level that suits the instance's length."""
    step, stride, level = positions.step[:, None], positions.stride[:, None], positions.level[:, None]
    before, after = step - instances.start, instances.end - step  # [P, G]
    reach = torch.maximum(before, after)
    matches = (
        (positions.video[:, None] == instances.video)
        & (torch.minimum(before, after) > 0)
        & ((before - after).abs() / 2 < _CENTRE_RADIUS * stride)
        & ((reach >= _FIRST_RANGE * stride / 2) | (level == 0))
        & ((reach <= _FIRST_RANGE * stride) | (level == levels - 1))
    )
    positive = matches.any(dim=1, keepdim=True)
    winner = torch.where(matches, instances.end - instances.start, torch.inf).argmin(dim=1, keepdim=True)
    to_start, to_end = before.gather(1, winner), after.gather(1, winner)
    same = matches & ((before - to_start).abs() <= _SAME) & ((after - to_end).abs() <= _SAME)
    return Targets(
        positive=positive.squeeze(1).float(),
        distances=torch.cat([to_start, to_end], dim=1) / stride * positive,
        classes=(same.float() @ one_hot(instances.label, classes).float()).clamp(max=1),
    )


@torch.no_grad()
def presence_targets(outputs: Outputs, instances: Instances, kind: str) -> tuple[Tensor, Tensor]:
    """The predictor's target at each position, and 1.0 where it applies: inside an instance."""
    step, video = outputs.positions.step[:, None], outputs.positions.video[:, None]
    holds = (video == instances.video) & (instances.start <= step) & (step <= instances.end)
    start, end = (bound[:, None] for bound in outputs.segments())
    overlap = torch.minimum(end, instances.end) - torch.maximum(start, instances.start)
    span = torch.maximum(end, instances.end) - torch.minimum(start, instances.start)
    target = torch.where(holds, overlap / span, 0).amax(dim=1)
    if kind != "tiou":
        assert outputs.classes is not None
        top = outputs.classes.amax(dim=1).sigmoid()
        target = top if kind == "classification" else (top + target) / 2
    return target, holds.any(dim=1).float()
