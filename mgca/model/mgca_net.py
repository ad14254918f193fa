"""MGCA-Net: the network and its losses. Sections, equations and algorithms are the paper's.

Tensors have a row for each of the P positions of all levels of all videos in a batch.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy, normalize

from mgca.config.settings import Network, Supervision
from mgca.model.actionformer import ActionFormer
from mgca.model.layers import ConvStack, Readout, Rounded, store_apart, zero_biases
from mgca.model.packing import Layout, Positions
from mgca.model.padded import HeadOutput, PaddedBackbone, PaddedHead
from mgca.model.targets import Instances, assign
from mgca.precision import computing_type

_PRIOR = math.log(0.01 / 0.99)  # focal-loss outputs start at a probability of 0.01
_REACH = 1.0  # strides. From zero, a distance could fall under its ReLU everywhere and never learn
_MOMENTUM = 0.9
_TINY = 1e-8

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
        """Each position's proposal, (t − d_on, t + d_off), in steps of level 0."""
        before, after = (self.distances * self.positions.stride[:, None]).unbind(1)
        return self.positions.step - before, self.positions.step + after


class MGCANet(nn.Module):
    def __init__(self, network: Network, inputs: int, classes: Sequence[str]) -> None:
        super().__init__()
        self.network, self.inputs, self.classes = network, inputs, tuple(classes)
        own, width = network.backbone, network.width
        self.backbone = PaddedBackbone(own, network, inputs) if own else ActionFormer(network, inputs)
        # A head is two convolutions and an output convolution, shared by all levels. Its outputs start at:
        heads = {"localizer": [_REACH] * 2, "actionness": [_PRIOR]}
        if network.classifier:
            heads["classifier"] = [_PRIOR] * len(classes)
        if network.predictor:
            heads["predictor"] = [0.0]
        self.heads = tuple(heads)
        self.towers, self.readout = ConvStack(width, width, len(heads)), Readout(width, list(heads.values()))
        store_apart(self, "towers", {f"{name}.tower": 1 for name in heads})
        store_apart(self, "readout", {f"{name}.out": len(first) for name, first in heads.items()})
        self.level_scales = nn.Parameter(torch.ones(network.levels))
        self.extra_heads = nn.ModuleDict(
            {name: PaddedHead(part, width, len(classes)) for name, part in network.extra_heads.items()}
        )

    def forward(self, videos: Sequence[Tensor], first_step: int = 0) -> Outputs:
        """`videos` are F^vid, [T, inputs] each, of any lengths."""
        lengths = [len(video) for video in videos]
        layout = Layout.of(lengths, self.network.levels, videos[0].device, first_step)
        fpn = self.backbone(videos, layout, self.precision)
        out = dict(zip(self.heads, self.readout(self.towers(fpn, layout.blanks)), strict=True))
        scales = self.level_scales.index_select(0, layout.positions.level)[:, None]
        return Outputs(
            layout.positions,
            distances=(out["localizer"] * scales).relu(),
            actionness=out["actionness"].squeeze(1),
            classes=out.get("classifier"),
            presence=out["predictor"].squeeze(1) if "predictor" in out else None,
            extra={name: head(fpn, layout) for name, head in self.extra_heads.items()},
        )

    @property
    def precision(self) -> torch.dtype:
        """Of the matrix products. The residual stream, the outputs and the losses stay in float32."""
        return computing_type(self.level_scales, self.network.bf16)

    def frozen(self) -> "MGCANet":
        """For inference alone: weights that would be rounded at every call are rounded once."""
        for layer in self.modules():
            if isinstance(layer, Rounded):
                layer.to(self.precision)
        return self.eval()


# Their losses


def diou_loss(predicted: Tensor, target: Tensor) -> Tensor:
    """[P], for pairs of segments given as [P, 2] distances from a point that both hold."""
    overlap = torch.minimum(predicted, target).sum(dim=1)
    span = torch.maximum(predicted, target).sum(dim=1).clamp(min=_TINY)
    before, after = (predicted - target).unbind(1)
    return 1 - overlap / span + ((after - before) / 2 / span) ** 2


def focal_loss(logits: Tensor, labels: Tensor, taught: Tensor, alpha: float, gamma: float) -> Tensor:
    """Summed over [P, outputs], on the rows that `taught` marks."""
    missed = labels + logits.sigmoid() * (1 - 2 * labels)  # the probability of the wrong answer
    weights = (1 - alpha + (2 * alpha - 1) * labels) * taught[:, None]
    return (
        binary_cross_entropy_with_logits(logits, labels, reduction="none") * missed**gamma * weights
    ).sum()


@torch.no_grad()
def aps_targets(outputs: Outputs, instances: Instances, kind: str) -> tuple[Tensor, Tensor]:
    """Algorithm 1: each position's target, and P^loc, 1.0 inside an instance. Table V varies `kind`."""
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


def aps_loss(aps: Tensor, target: Tensor, inside: Tensor) -> Tensor:
    """Eq. 1: L_app."""
    return ((aps - target).abs() * inside).sum() / inside.sum().clamp(min=1)


class Loss(nn.Module):
    """Eq. 7: its terms by name, which the trainer adds up. L_contrast shares no weight with them."""

    def __init__(self, supervision: Supervision, levels: int, classes: int) -> None:
        super().__init__()
        self._supervision, self._levels, self._classes = supervision, levels, classes
        self._positives: Tensor = nn.Buffer(torch.tensor(supervision.initial_positives))  # a running mean

    def _focal(self, logits: Tensor, labels: Tensor, taught: Tensor) -> Tensor:
        if smoothing := self._supervision.label_smoothing:
            labels = labels * (1 - smoothing) + smoothing / (labels.shape[1] + 1)
        return focal_loss(logits, labels, taught, alpha=0.25, gamma=2) / self._positives

    def forward(self, outputs: Outputs, instances: Instances) -> dict[str, Tensor]:
        targets = assign(outputs.positions, instances, self._levels, self._classes)
        self._positives = _MOMENTUM * self._positives + (1 - _MOMENTUM) * targets.positive.sum().clamp(min=1)
        real = outputs.positions.video >= 0
        recognizable = real & ~instances.swapped.index_select(0, outputs.positions.video.clamp(min=0))

        diou = (diou_loss(outputs.distances, targets.distances) * targets.positive).sum()
        losses = {
            "localizer": self._supervision.diou_weight * diou / self._positives,  # L_loc
            "actionness": self._focal(outputs.actionness[:, None], targets.positive[:, None], real),
        }
        if outputs.classes is not None:
            losses["classifier"] = self._focal(outputs.classes, targets.classes, recognizable)  # L_cc
        if outputs.presence is not None:
            target, inside = aps_targets(outputs, instances, self._supervision.aps_target)
            if self._supervision.aps_target != "tiou":  # the target is then the classifier's
                inside = inside * recognizable
            losses["predictor"] = aps_loss(outputs.presence.sigmoid(), target, inside)
        return losses | {name: head.loss(targets) for name, head in outputs.extra.items()}


# Section III-F: what the coarse-to-fine classifier learns. decoding/paper.py applies it


class Projection(nn.Module):
    """φ_proj: from [N, width] proposal features to unit rows."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.down, self.up = nn.Linear(width, width // 2), nn.Linear(width // 2, width)
        zero_biases(self)

    def forward(self, pooled: Tensor) -> Tensor:
        return normalize(pooled + self.up(self.down(pooled).relu()), dim=1)


def draw_candidates(labels: Tensor, classes: int, n_neg: int) -> Tensor:
    """[N, 1 + n_neg]: each true class, then `n_neg` distinct others at random, or as many as there are."""
    shifts = 1 + torch.rand(len(labels), classes - 1, device=labels.device).argsort(dim=1)[:, :n_neg]
    return torch.cat([labels[:, None], (labels[:, None] + shifts) % classes], dim=1)


def contrastive_loss(projected: Tensor, texts: Tensor, candidates: Tensor) -> Tensor:
    """Eq. 6: L_contrast, over the cosines to the candidates' texts, with no temperature."""
    cosines = (projected @ texts.T).gather(1, candidates)
    return cross_entropy(cosines, torch.zeros_like(candidates[:, 0]))
