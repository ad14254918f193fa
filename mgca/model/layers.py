"""Small layers over packed rows. Each computes in the type of its input.

Like layers that would run one after another, such as the heads', are one layer with several branches. Their
channels lie side by side, [rows, branches × width], and their weights end to end.
"""

from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import max_pool2d

from mgca.model.convolution import convolve, dense, is_large_on_cpu

NORM_EPS = 1e-6  # of the LayerNorms outside the transformer blocks, as in the authors' code


class Rounded(nn.Module):
    """A layer of ours whose weights may as well be held in the type of its input."""


class Exact(nn.Module):
    """A layer of ours whose weights stay in float32."""


class Dense(nn.Linear, Rounded):
    """A linear layer on [rows, channels]."""

    def forward(self, x: Tensor) -> Tensor:
        return dense(x, self.weight.to(x.dtype), self.bias.to(x.dtype))


class BranchDense(nn.Linear, Rounded):
    """From [rows, branches × width] to [branches, rows, width]."""

    def __init__(self, width: int, branches: int) -> None:
        super().__init__(width, branches * width)

    def forward(self, x: Tensor) -> Tensor:
        rows, width = len(x), self.in_features
        x, weight = x.view(rows, -1, width), self.weight.to(x.dtype).view(-1, width, width)
        bias = self.bias.to(x.dtype).view(-1, 1, width)
        if is_large_on_cpu(x, rows * width**2):
            branches = zip(x.unbind(1), weight, bias.squeeze(1), strict=True)
            return torch.stack([dense(own.contiguous(), *parameters) for own, *parameters in branches])
        return torch.baddbmm(bias, x.transpose(0, 1), weight.mT)


class StreamNorm(nn.LayerNorm, Exact):
    """Of the residual stream."""


class Norm(nn.LayerNorm, Rounded):
    """A LayerNorm of each branch.

    Its scale and bias are applied apart, since a CPU's kernel would sum their gradients in bfloat16.
    """

    def __init__(self, width: int, branches: int, eps: float = 1e-5) -> None:
        super().__init__(branches * width, eps)
        self.width = width

    def forward(self, x: Tensor) -> Tensor:
        normed = torch.layer_norm(x.reshape(-1, self.width), [self.width], eps=self.eps).view(x.shape)
        return (normed * self.weight.to(x.dtype)).add_(self.bias.to(x.dtype))


class Conv(nn.Conv1d, Rounded):
    """A convolution of kernel 3 along [rows, channels]. Blank input rows must be zero."""

    def __init__(self, inputs: int, outputs: int, groups: int) -> None:
        super().__init__(inputs, outputs, kernel_size=3, groups=groups, bias=False)
        self.weight.data = self.weight.data.mT.contiguous().mT  # channels last in memory, as the rows are

    def forward(self, x: Tensor) -> Tensor:
        return convolve(x, self.weight.to(x.dtype), self.groups)


class ConvStack(nn.Module):
    """In each branch, twice: convolution, LayerNorm, ReLU."""

    def __init__(self, inputs: int, width: int, branches: int = 1) -> None:
        super().__init__()
        self.convs = nn.ModuleList(
            Conv(branches * each, branches * width, branches) for each in (inputs, width)
        )
        self.norms = nn.ModuleList(Norm(width, branches, NORM_EPS) for _ in self.convs)

    def forward(self, x: Tensor, blanks: Tensor) -> Tensor:
        for conv, norm in zip(self.convs, self.norms, strict=True):
            x = norm(conv(x))
            x.detach().index_fill_(0, blanks, 0)  # the ReLU then passes them no gradient
            x = x.relu_()
        return x


class Readout(nn.Conv1d, Exact):
    """For each branch a convolution to a few outputs, in float32, since in bfloat16 many scores would tie.

    The last row must be blank: it is rolled round to stand before the first.
    """

    bias: nn.Parameter

    def __init__(self, width: int, biases: Sequence[list[float]]) -> None:
        self.sizes = [len(own) for own in biases]
        super().__init__(width, sum(self.sizes), kernel_size=3)
        self.bias = nn.Parameter(torch.tensor([bias for own in biases for bias in own]))

    def forward(self, x: Tensor) -> Sequence[Tensor]:  # type: ignore[override]
        kernels = self.weight.transpose(0, 1).flatten(1).split([3 * size for size in self.sizes], dim=1)
        branches = x.to(self.weight.dtype).chunk(len(kernels), dim=1)
        taps = torch.cat([own.mm(kernel) for own, kernel in zip(branches, kernels, strict=True)], dim=1)
        before, at, after = taps.view(len(x), -1, 3).unbind(2)
        return (before.roll(1, 0) + at + after.roll(-1, 0) + self.bias).split(self.sizes, dim=1)


def repeated(x: Tensor, branches: int) -> Tensor:
    """The same input for each branch."""
    return torch.cat([x] * branches, dim=1)


def max_pool(x: Tensor, sources: Tensor) -> Tensor:
    """The greatest of each three rows that `sources` lists."""
    picture = x.index_select(0, sources).view(1, -1, 3, x.shape[1]).permute(0, 3, 1, 2)
    return max_pool2d(picture, (1, 3)).permute(0, 2, 3, 1).view(-1, x.shape[1])


def dropout_factors(rate: float, shape: tuple[int, int], like: Tensor) -> Tensor:
    return like.new_empty(shape).bernoulli_(1 - rate).div_(1 - rate)


class Residual(Exact):
    """Adds a branch to the stream, with a learned scale for each channel."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.scale = nn.Parameter(torch.full((width,), 1e-4))

    def forward(self, x: Tensor, branch: Tensor, kept: Tensor | None) -> Tensor:
        """`kept` is drop-path's factor for each row, [rows, 1]."""
        return ((branch if kept is None else branch * kept).to(x.dtype) * self.scale).add_(x)


def zero_biases(module: nn.Module) -> None:
    for layer in module.modules():
        if isinstance(layer, nn.Linear | nn.Conv1d) and layer.bias is not None:
            nn.init.zeros_(layer.bias)


def store_apart(module: nn.Module, child: str, shares: Mapping[str, int]) -> None:
    """In state dicts and files, each branch of `child` has its own name, and its share of the weights."""

    def names(prefix: str) -> list[tuple[str, list[str]]]:
        own = dict(module.get_submodule(child).named_parameters())
        return [
            (f"{prefix}{child}.{name}", [f"{prefix}{branch}.{name}" for branch in shares]) for name in own
        ]

    def split(_: nn.Module, state: dict[str, Tensor], prefix: str, *__: object) -> None:
        for whole, parts in names(prefix):
            unit = len(tensor := state.pop(whole)) // sum(shares.values())
            state.update(zip(parts, tensor.split([unit * share for share in shares.values()]), strict=True))

    def join(_: nn.Module, state: dict[str, Tensor], prefix: str, *__: object) -> None:
        for whole, parts in names(prefix):
            if all(part in state for part in parts):
                state[whole] = torch.cat([state.pop(part) for part in parts])

    module.register_state_dict_post_hook(split)
    module.register_load_state_dict_pre_hook(join)


def weights_of(module: nn.Module) -> dict[str, np.ndarray]:
    return {name: tensor.cpu().numpy() for name, tensor in module.state_dict().items()}
