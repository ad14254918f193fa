"""Small layers over packed rows."""

import numpy as np
import torch
from torch import Tensor, nn

from mgca.model.convolution import FoldedGradient, convolve
from mgca.precision import fast_precision

_LARGE = 2**16  # weights
NORM_EPS = 1e-6  # of the LayerNorms outside the transformer blocks, as in the authors' code


def computing_type(x: Tensor) -> torch.dtype:
    """What matrix products take here and now. Casting to it once spares each of them a copy."""
    return torch.bfloat16 if x.device.type != "meta" and torch.is_autocast_enabled(x.device.type) else x.dtype


def _is_large_float32_on_cpu(x: Tensor, weight: Tensor) -> bool:
    return x.is_cpu and computing_type(x) == torch.float32 and weight.numel() > _LARGE


class Dense(nn.Linear):
    """A linear layer on [rows, channels]."""

    def forward(self, x: Tensor) -> Tensor:
        if _is_large_float32_on_cpu(x, self.weight):
            # Only the convolution kernels use the widest instructions of every maker's processors.
            return convolve(x, self.weight[:, :, None], self.bias)
        return super().forward(x)


class Conv(nn.Conv1d):
    """A convolution of kernel 3 along [rows, channels]. Blank input rows must be zero."""

    def __init__(self, inputs: int, outputs: int, groups: int = 1, bias: bool = False) -> None:
        super().__init__(inputs, outputs, kernel_size=3, groups=groups, bias=bias)
        self.weight.data = self.weight.data.mT.contiguous().mT  # channels last in memory, as the rows are

    def forward(self, x: Tensor) -> Tensor:
        if self.bias is None and self.groups == 1 and _is_large_float32_on_cpu(x, self.weight):
            return FoldedGradient.apply(x, self.weight)
        return convolve(x, self.weight, self.bias, self.groups)


class Readout(Conv):
    """A convolution to a few outputs, always in float32, since in bfloat16 many scores would tie.

    The last row must be blank: it is rolled round to stand before the first.
    """

    def forward(self, x: Tensor) -> Tensor:
        with fast_precision(x.device, wanted=False):
            before, at, after = (x.to(self.weight.dtype) @ self.weight.permute(1, 2, 0).flatten(1)).chunk(
                3, dim=1
            )
        assert self.bias is not None
        return before.roll(1, 0) + at + after.roll(-1, 0) + self.bias


class ConvStack(nn.Module):
    """Twice: convolution, LayerNorm, ReLU."""

    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.convs = nn.ModuleList([Conv(inputs, width), Conv(width, width)])
        self.norms = nn.ModuleList(nn.LayerNorm(width, NORM_EPS) for _ in self.convs)

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        mask = mask.to(computing_type(x))
        for conv, norm in zip(self.convs, self.norms, strict=True):
            x = (norm(conv(x)).to(mask.dtype) * mask).relu_()
        return x


def dropout_factors(rate: float, videos: int, channels: int, device: torch.device) -> Tensor:
    """[videos, channels]: what is dropped is dropped on all the rows of a video."""
    return torch.empty(videos, channels, device=device).bernoulli_(1 - rate) / (1 - rate)


class Residual(nn.Module):
    """Adds a branch to the stream, with a learned scale for each channel, and drop-path."""

    def __init__(self, width: int, drop_path: float) -> None:
        super().__init__()
        self.scale = nn.Parameter(torch.full((width,), 1e-4))
        self.drop_path = drop_path

    def forward(self, x: Tensor, branch: Tensor, videos: int, video: Tensor) -> Tensor:
        if self.training and self.drop_path:
            factors = dropout_factors(self.drop_path, videos, 1, x.device).to(branch.dtype)
            branch = branch * factors.index_select(0, video.clamp(min=0))
        return torch.addcmul(x, branch.to(x.dtype), self.scale)


def zero_biases(module: nn.Module) -> None:
    for layer in module.modules():
        if isinstance(layer, nn.Linear | nn.Conv1d) and layer.bias is not None:
            nn.init.zeros_(layer.bias)


def weights_of(module: nn.Module) -> dict[str, np.ndarray]:
    return {name: tensor.cpu().numpy() for name, tensor in module.state_dict().items()}
