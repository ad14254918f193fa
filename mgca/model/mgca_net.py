"""MGCA-Net: the network and its losses. Sections, equations and algorithms are the paper's.

Tensors have a row for each of the P positions of a batch: every step of every pyramid level.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy, normalize

from mgca.config.settings import Network, Supervision
from mgca.model.actionformer import ActionFormer, ConvStack, TemporalConv, zero_biases
from mgca.model.packing import Batch, Positions
from mgca.model.padded import HeadOutput, PaddedBackbone, PaddedHead
from mgca.model.targets import Instances, assign

FOCAL_BIAS = math.log(0.01 / 0.99)  # Outputs with a focal loss start at a probability of 0.01.
DISTANCE_BIAS = 1.0  # A distance that started at zero could fall below its ReLU and never learn.
POSITIVES_MOMENTUM = 0.9

# Sections III-C and III-D: the backbone and the heads


@dataclass(frozen=True)
class Outputs:
    positions: Positions
    distances: Tensor  # [P, 2]: d_on and d_off, in strides of the position's level
    actionness: Tensor  # [P] logits
    classes: Tensor | None  # [P, base classes]: the logits of P^base
    presence: Tensor | None  # [P]: the logits of P^aps
    extra: dict[str, HeadOutput] = field(default_factory=dict)

    def segments(self) -> tuple[Tensor, Tensor]:
        """Return each position's proposal, (t − d_on, t + d_off), in steps of level 0."""
        before, after = (self.distances * self.positions.stride[:, None]).unbind(1)
        return self.positions.step - before, self.positions.step + after


class Head(nn.Module):
    """`depth` convolutions and an output convolution, whose bias starts at `bias`. All levels share it."""

    def __init__(self, width: int, outputs: int, bias: float, depth: int = 2) -> None:
        super().__init__()
        self.tower = ConvStack(width, width, depth)
        self.out = TemporalConv(width, outputs, 3, padding=1)
        self.out.bias = nn.Parameter(torch.full((outputs,), bias))

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        x = self.tower(x, mask)
        with torch.autocast(x.device.type, enabled=False):  # In bfloat16, many scores would tie.
            return self.out(x)


class MGCANet(nn.Module):
    """The detector. It reads video features F^vid of `inputs` channels, and knows the base `classes`."""

    def __init__(self, network: Network, inputs: int, classes: Sequence[str]) -> None:
        super().__init__()
        self.network, self.inputs, self.classes = network, inputs, tuple(classes)
        part, width = network.backbone, network.width
        self.backbone = PaddedBackbone(part, network, inputs) if part else ActionFormer(network, inputs)
        self.localizer = Head(width, 2, DISTANCE_BIAS)
        self.level_scales = nn.Parameter(torch.ones(network.levels))
        self.actionness = Head(width, 1, FOCAL_BIAS)
        self.classifier = Head(width, len(classes), FOCAL_BIAS) if network.classifier else None
        self.predictor = Head(width, 1, bias=0.0) if network.predictor else None
        self.extra_heads = nn.ModuleDict(
            {name: PaddedHead(part, network, len(classes)) for name, part in network.extra_heads.items()}
        )

    @property
    def device(self) -> torch.device:
        return self.level_scales.device

    def forward(self, batch: Batch) -> Outputs:
        positions = Positions.of(batch, self.network.levels)
        mask = positions.mask[:, None]
        x = torch.cat(self.backbone(batch)) * mask
        scales = self.level_scales.index_select(0, positions.level)[:, None]
        return Outputs(
            positions,
            distances=(self.localizer(x, mask) * scales).relu(),
            actionness=self.actionness(x, mask).squeeze(1),
            classes=self.classifier(x, mask) if self.classifier else None,
            presence=self.predictor(x, mask).squeeze(1) if self.predictor else None,
            extra={name: head(x, batch, positions) for name, head in self.extra_heads.items()},
        )


# The losses


def diou_loss(predicted: Tensor, target: Tensor) -> Tensor:
    """Return [P] losses, for pairs of segments given as [P, 2] distances from a point inside both."""
    overlap = torch.minimum(predicted, target).sum(dim=1)
    span = torch.maximum(predicted, target).sum(dim=1).clamp(min=1e-8)
    before, after = (predicted - target).unbind(1)
    return 1 - overlap / span + ((after - before) / 2 / span) ** 2


def focal_loss(logits: Tensor, labels: Tensor, mask: Tensor, alpha: float, gamma: float) -> Tensor:
    """Return the sum over [P, outputs], leaving out the rows where `mask` is False."""
    cross_entropies = binary_cross_entropy_with_logits(logits, labels, reduction="none")
    error = labels + logits.sigmoid() * (1 - 2 * labels)  # the probability of the wrong answer
    weights = alpha * labels + (1 - alpha) * (1 - labels)
    return (cross_entropies * error**gamma * weights * mask[:, None]).sum()


@torch.no_grad()
def aps_targets(outputs: Outputs, instances: Instances, kind: str) -> tuple[Tensor, Tensor]:
    """Algorithm 1: return each position's target, and P^loc, which is 1.0 inside an instance.

    Table V varies `kind`.
    """
    step, video = outputs.positions.step[:, None], outputs.positions.video[:, None]
    inside = (video == instances.video) & (instances.start <= step) & (step <= instances.end)
    start, end = (bound[:, None] for bound in outputs.segments())
    overlap = torch.minimum(end, instances.end) - torch.maximum(start, instances.start)
    span = torch.maximum(end, instances.end) - torch.minimum(start, instances.start)
    target = torch.where(inside, overlap / span, 0).amax(dim=1)
    if kind != "tiou":
        assert outputs.classes is not None
        top_probability = outputs.classes.amax(dim=1).sigmoid()
        target = top_probability if kind == "classification" else (top_probability + target) / 2
    return target, inside.any(dim=1).float()


def aps_loss(aps: Tensor, target: Tensor, inside: Tensor) -> Tensor:
    """Eq. 1: L_app."""
    return ((aps - target).abs() * inside).sum() / inside.sum().clamp(min=1)


class Loss(nn.Module):
    """Eq. 7: gives its terms by name, and the trainer adds them up. L_contrast is trained separately."""

    def __init__(self, supervision: Supervision, levels: int, classes: int) -> None:
        super().__init__()
        self.supervision, self.levels, self.classes = supervision, levels, classes
        # The focal and DIoU sums are divided by this running mean of the number of positives.
        self.mean_positives: Tensor = nn.Buffer(torch.tensor(supervision.initial_positives))

    def _focal(self, logits: Tensor, labels: Tensor, mask: Tensor) -> Tensor:
        smoothing = self.supervision.label_smoothing
        labels = labels * (1 - smoothing) + smoothing / (labels.shape[1] + 1)
        return focal_loss(logits, labels, mask, alpha=0.25, gamma=2) / self.mean_positives

    def forward(self, outputs: Outputs, instances: Instances) -> dict[str, Tensor]:
        targets, mask = (
            assign(outputs.positions, instances, self.levels, self.classes),
            outputs.positions.mask,
        )
        self.mean_positives.lerp_(targets.positive.sum().clamp(min=1), 1 - POSITIVES_MOMENTUM)

        diou = (diou_loss(outputs.distances, targets.distances) * targets.positive).sum()
        losses = {
            "localizer": self.supervision.diou_weight * diou / self.mean_positives,  # L_loc
            "actionness": self._focal(outputs.actionness[:, None], targets.positive[:, None], mask),
        }
        if outputs.classes is not None:
            losses["classifier"] = self._focal(outputs.classes, targets.classes, mask)  # L_cc
        if outputs.presence is not None:
            target, inside = aps_targets(outputs, instances, self.supervision.aps_target)
            losses["predictor"] = aps_loss(outputs.presence.sigmoid(), target, inside)
        return losses | {name: head.loss(targets) for name, head in outputs.extra.items()}


# Section III-F: what the coarse-to-fine classifier learns. decoding/paper.py applies it.


class Projection(nn.Module):
    """φ_proj: maps [N, width] proposal features to rows of unit length."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.down, self.up = nn.Linear(width, width // 2), nn.Linear(width // 2, width)
        zero_biases(self)

    def forward(self, pooled: Tensor) -> Tensor:
        return normalize(pooled + self.up(self.down(pooled).relu()), dim=1)


def draw_candidates(labels: Tensor, classes: int, n_neg: int) -> Tensor:
    """Return [N, 1 + n_neg]: each true class, then `n_neg` random others, or as many as there are."""
    shifts = 1 + torch.rand(len(labels), classes - 1, device=labels.device).argsort(dim=1)[:, :n_neg]
    return torch.cat([labels[:, None], (labels[:, None] + shifts) % classes], dim=1)


def contrastive_loss(projected: Tensor, texts: Tensor, candidates: Tensor) -> Tensor:
    """Eq. 6: L_contrast, over the cosines to the candidates' texts, with no temperature."""
    cosines = (projected @ texts.T).gather(1, candidates)
    return cross_entropy(cosines, torch.zeros_like(candidates[:, 0]))
