"""The losses of the detector's heads."""

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from mgca.config.settings import Supervision
from mgca.model.detector import Outputs
from mgca.model.targets import Instances, assign, presence_targets

_ALPHA, _GAMMA = 0.25, 2
_MOMENTUM = 0.9
_TINY = 1e-8


def focal_loss(logits: Tensor, targets: Tensor) -> Tensor:
    """Element by element."""
    probability = logits.sigmoid()
    wrong = probability * (1 - targets) + (1 - probability) * targets
    weight = _ALPHA * targets + (1 - _ALPHA) * (1 - targets)
    return weight * wrong**_GAMMA * binary_cross_entropy_with_logits(logits, targets, reduction="none")


def diou_loss(predicted: Tensor, target: Tensor) -> Tensor:
    """[P], for pairs of segments given as [P, 2] distances from a point that both hold."""
    overlap = torch.minimum(predicted, target).sum(dim=1)
    span = torch.maximum(predicted, target).sum(dim=1).clamp(min=_TINY)
    before, after = (predicted - target).unbind(1)
    return 1 - overlap / span + ((after - before) / 2 / span) ** 2


class DetectorLoss(nn.Module):
    """Each head's loss, by name. Keeps the running mean of the number of positives that divides them."""

    def __init__(self, supervision: Supervision, levels: int, classes: int) -> None:
        super().__init__()
        self._supervision, self._levels, self._classes = supervision, levels, classes
        self._positives: Tensor = nn.Buffer(torch.tensor(supervision.initial_positives))

    def forward(self, outputs: Outputs, instances: Instances) -> dict[str, Tensor]:
        targets = assign(outputs.positions, instances, self._levels, self._classes)
        self._positives = _MOMENTUM * self._positives + (1 - _MOMENTUM) * targets.positive.sum().clamp(min=1)
        real = outputs.positions.video >= 0
        recognizable = real & ~instances.disguised.index_select(0, outputs.positions.video.clamp(min=0))

        def focal(logits: Tensor, labels: Tensor, taught: Tensor) -> Tensor:
            smoothing = self._supervision.label_smoothing
            smoothed = labels * (1 - smoothing) + smoothing / (labels.shape[1] + 1)
            return (focal_loss(logits, smoothed) * taught[:, None]).sum() / self._positives

        diou = (diou_loss(outputs.distances, targets.distances) * targets.positive).sum()
        losses = {
            "localizer": self._supervision.diou_weight * diou / self._positives,
            "actionness": focal(outputs.actionness[:, None], targets.positive[:, None], real),
        }
        if outputs.classes is not None:
            losses["classifier"] = focal(outputs.classes, targets.classes, recognizable)
        if outputs.presence is not None:
            target, inside = presence_targets(outputs, instances, self._supervision.aps_target)
            if self._supervision.aps_target != "tiou":  # the target is then the classifier's
                inside = inside * recognizable
            error = (outputs.presence.sigmoid() - target).abs()
            losses["predictor"] = (error * inside).sum() / inside.sum().clamp(min=1)
        return losses
