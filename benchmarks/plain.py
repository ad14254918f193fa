"""The baseline: the same weights and results, but padded, in float32, and with Python loops."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from scipy.special import softmax
from torch import Tensor, nn
from torch.nn.functional import conv2d, dropout1d, gelu, layer_norm, max_pool1d, pad

from mgca.config.settings import Decoding, Schedule
from mgca.decoding.nms import suppress
from mgca.decoding.paper import mil_scores, project
from mgca.features.streams import Stream
from mgca.io.storage import Arrays
from mgca.model.actionformer import sinusoids
from mgca.model.layers import NORM_EPS
from mgca.model.mgca_net import MGCANet, Outputs
from mgca.model.packing import Positions
from mgca.segments import Segments, tiou

PADDED_STEPS = 2304


class PlainNet:
    """A copy of a detector, layer by layer, under the names that its file gives them."""

    def __init__(self, detector: MGCANet, training: bool = True) -> None:
        self.network, self.training = detector.network, training
        self.weights = {name: one.clone().requires_grad_() for name, one in detector.state_dict().items()}

    def _conv(self, name: str, x: Tensor, stride: int = 1) -> Tensor:
        """Along [videos, steps, channels]."""
        kernel, bias = self.weights[f"{name}.weight"][:, :, None], self.weights.get(f"{name}.bias")
        groups = x.shape[2] // kernel.shape[1]
        return conv2d(x.mT[:, :, None], kernel, bias, stride, (0, 1), groups=groups)[:, :, 0].mT

    def _linear(self, name: str, x: Tensor) -> Tensor:
        """As a convolution of kernel 1, as ActionFormer does."""
        kernel, bias = self.weights[f"{name}.weight"][..., None, None], self.weights[f"{name}.bias"]
        return conv2d(x.mT[:, :, None], kernel, bias)[:, :, 0].mT

    def _norm(self, name: str, x: Tensor, eps: float = 1e-5) -> Tensor:
        return layer_norm(x, x.shape[2:], self.weights[f"{name}.weight"], self.weights[f"{name}.bias"], eps)

    def _stack(self, name: str, x: Tensor, mask: Tensor) -> Tensor:
        for layer in range(2):
            x = self._conv(f"{name}.convs.{layer}", x)
            x = self._norm(f"{name}.norms.{layer}", x, NORM_EPS).relu() * mask
        return x

    def _attend(self, name: str, x: Tensor, mask: Tensor, stride: int, window: int | None) -> Tensor:
        """Queries in chunks of one radius, each against its own chunk of keys and the two beside it."""

        def stream(own: str) -> Tensor:
            out = self._linear(
                f"{own}.linear", self._norm(f"{own}.norm", self._conv(f"{own}.conv", x, stride))
            )
            return out.unflatten(2, (self.network.heads, -1)).transpose(1, 2)

        query, key, value = (stream(f"{name}.{own}") for own in ("query", "key", "value"))
        steps = query.shape[2]
        radius = max(1, steps - 1 if window is None else window // 2)

        def chunks(rows: Tensor, beside: int) -> Tensor:
            return pad(rows, (0, 0, beside, beside + -steps % radius)).unfold(2, radius + 2 * beside, radius)

        offset = (
            torch.arange(-radius, 2 * radius, device=x.device)
            - torch.arange(radius, device=x.device)[:, None]
        )
        allowed = (offset.abs() <= radius) & (chunks(mask[:, None], radius) > 0)
        scores = chunks(query, 0).mT @ chunks(key, radius) / math.sqrt(query.shape[3])
        out = scores.masked_fill(~allowed, -1e9).softmax(dim=-1) @ chunks(value, radius).mT
        return self._linear(f"{name}.out", out.flatten(2, 3)[:, :, :steps].transpose(1, 2).flatten(2))

    def _block(self, name: str, x: Tensor, mask: Tensor, stride: int, window: int | None) -> Tensor:
        def branch(out: Tensor, own: str) -> Tensor:
            kept = dropout1d(torch.ones_like(out[:, :1, :1]), self.network.drop_path, self.training)
            return self.weights[f"{name}.{own}_branch.scale"] * out * kept

        normed = self._norm(f"{name}.attention_norm", x) * mask
        attended = self._attend(f"{name}.attention", normed, mask[:, ::stride], stride, window)
        if stride > 1:
            x = max_pool1d(x.masked_fill(mask == 0, -1e9).mT, 3, 2, 1).mT
        x = x * mask[:, ::stride] + branch(attended, "attention")
        hidden = gelu(self._linear(f"{name}.mlp.0", self._norm(f"{name}.mlp_norm", x)))
        return x + branch(self._linear(f"{name}.mlp.2", hidden), "mlp")

    def __call__(self, videos: Sequence[Tensor]) -> Outputs:
        """Every video is padded to 2304 steps or to the longest, and the heads run level by level."""
        network, scales = self.network, self.weights["level_scales"]
        steps, device = max(PADDED_STEPS, *map(len, videos)), scales.device
        x = torch.stack([pad(video, (0, 0, 0, steps - len(video))) for video in videos]).to(device)
        mask = torch.stack([torch.arange(steps) < len(video) for video in videos])[..., None].to(
            device, x.dtype
        )
        x = self._stack(
            "backbone.embedding", dropout1d(x.mT, network.channel_dropout, self.training).mT, mask
        )
        if network.position_encoding:
            x = x + sinusoids(torch.arange(steps, device=device), network.width)
        levels, places = [], []
        for depth in range(network.levels):
            window = None if network.global_last_level and depth == network.levels - 1 else network.window
            if depth:
                x, mask = self._block(f"backbone.pyramid.{depth - 1}", x, mask, 2, window), mask[:, ::2]
            else:
                for block in range(2):
                    x = self._block(f"backbone.stem.{block}", x, mask, 1, window)
            levels.append((self._norm(f"backbone.norms.{depth}", x, NORM_EPS) * mask, mask))
            video, row = torch.meshgrid(
                *(torch.arange(size, device=device) for size in mask.shape[:2]), indexing="ij"
            )
            places.append(
                [torch.where(mask[..., 0] > 0, video, -1), row * 2.0**depth, torch.full_like(row, depth)]
            )

        def run(head: str) -> Tensor:
            towers = (self._stack(f"{head}.tower", x, mask) for x, mask in levels)
            return torch.cat([self._conv(f"{head}.out", x).flatten(0, 1) for x in towers])

        positions = Positions(
            *(torch.cat([part.flatten() for part in parts]) for parts in zip(*places, strict=True))
        )
        return Outputs(
            positions,
            distances=(run("localizer") * scales[positions.level, None]).relu(),
            actionness=run("actionness").squeeze(1),
            classes=run("classifier") if network.classifier else None,
            presence=run("predictor").squeeze(1) if network.predictor else None,
        )


class PlainTrainer:
    """AdamW at its defaults, a loop for the average, and the loss read back at every step."""

    def __init__(self, detector: PlainNet, schedule: Schedule) -> None:
        self._parameters, self._decay = list(detector.weights.values()), schedule.weight_average
        self._average = [parameter.detach().clone() for parameter in self._parameters]
        self._optimizer = torch.optim.AdamW(self._parameters, schedule.learning_rate)

    def step(self, loss: Tensor) -> None:
        self._optimizer.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(self._parameters, 1)
        self._optimizer.step()
        for average, parameter in zip(self._average, self._parameters, strict=True):
            average.copy_(self._decay * average + (1 - self._decay) * parameter.detach())
        loss.item()


@torch.inference_mode()
def detect(
    detector: PlainNet,
    video: Stream,
    image: Stream,
    texts: np.ndarray,
    projection: Arrays,
    settings: Decoding,
) -> Segments:
    """Zero-shot detections, not yet clipped to the video, with proposals labelled one at a time."""
    outputs = detector([torch.from_numpy(video.values)])
    real = outputs.positions.video >= 0
    starts, ends = (video.clock.seconds(bound[real].cpu().numpy()) for bound in outputs.segments())
    chances = softmax(settings.logit_scale * mil_scores(image.values[None], texts).astype(np.float64))
    coarse = np.argsort(-chances)[: settings.n_coarse]
    times, rows = image.clock.seconds(np.arange(len(image.values))), []
    for start, end, score in zip(starts, ends, outputs.actionness[real].sigmoid().tolist(), strict=True):
        frames = image.values[np.searchsorted(times, start - 1e-7) : np.searchsorted(times, end + 1e-7)]
        pooled = (
            frames.mean(axis=0) if len(frames) else image.values[np.abs(times - (start + end) / 2).argmin()]
        )
        choice = int((texts[coarse] @ project(projection, pooled)).argmax())
        rows.append((0, coarse[choice], start, end, score * chances[coarse[choice]]))
    return suppress(Segments.from_rows(rows), settings)


def mean_ap(truth: Segments, found: Segments, thresholds: Sequence[float]) -> float:
    """One detection at a time."""
    values = []
    for label in np.unique(truth.label):
        own, guesses = truth[truth.label == label], found[found.label == label]
        guesses = guesses[np.argsort(-guesses.score)]
        free, hits = np.ones((len(thresholds), len(own)), bool), np.zeros((len(thresholds), len(guesses)))
        for rank, (video, start, end) in enumerate(
            zip(guesses.video, guesses.start, guesses.end, strict=True)
        ):
            overlap = np.where(own.video == video, tiou(start, end, own.start, own.end), 0)
            for row, threshold in enumerate(thresholds):
                best = (overlap * free[row]).argmax()
                if free[row, best] and overlap[best] >= threshold:
                    free[row, best], hits[row, rank] = False, 1
        precision = hits.cumsum(axis=1) / np.arange(1, len(guesses) + 1)
        values.append(
            (np.maximum.accumulate(precision[:, ::-1], axis=1)[:, ::-1] * hits).sum(axis=1) / len(own)
        )
    return 100 * float(np.mean(values))
