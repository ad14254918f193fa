"""Small layers over packed rows. Each computes in the type of its input.

Layers that are alike and read the same input, such as the heads', are branches of one layer, with their
weights end to end. Where the number of operations takes the time, the branches run together, with their
channels side by side: [rows, branches × width]. Where arithmetic does, they run in turn, to fit the caches.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import max_pool2d

from mgca.model.kernels import convolve, dense, is_large_on_cpu, layer_norm

NORM_EPS = 1e-6  # of the LayerNorms outside the transformer blocks, as in the authors' code


class Rounded(nn.Module):
    """A layer of ours whose weights may as well be held in the type of its input."""

    def compute(self, weights: Sequence[Tensor], x: Tensor) -> Tensor:
        """With the weights of any number of branches."""
        raise NotImplementedError

    def rounded(self, dtype: torch.dtype) -> list[Tensor]:
        return [one.to(dtype) for one in self._parameters.values() if one is not None]

    def forward(self, x: Tensor) -> Tensor:
        return self.compute(self.rounded(x.dtype), x)


def runs(
    layers: Sequence[Rounded], x: Tensor, branches: int, multiplications: int
) -> Iterator[tuple[Tensor, Sequence[Callable[[Tensor], Tensor]]]]:
    """The input and the layers of all branches together, or of each in turn. One has `multiplications`."""
    if branches == 1 or not is_large_on_cpu(x, multiplications):
        yield x if branches == 1 else torch.cat([x] * branches, dim=1), layers
        return
    shares = [[one.chunk(branches) for one in layer.rounded(x.dtype)] for layer in layers]
    for branch in range(branches):
        weights = ([one[branch] for one in own] for own in shares)
        yield x, [partial(layer.compute, own) for layer, own in zip(layers, weights, strict=True)]


class Exact(nn.Module):
    """A layer of ours whose weights stay in float32."""


class Dense(Rounded, nn.Linear):
    """A linear layer on [rows, channels]."""

    def compute(self, weights: Sequence[Tensor], x: Tensor) -> Tensor:
        return dense(x, *weights)


class BranchDense(Rounded, nn.Linear):
    """From [rows, branches × width] to [branches, rows, width]."""

    def __init__(self, width: int, branches: int) -> None:
        super().__init__(width, branches * width)

    def compute(self, weights: Sequence[Tensor], x: Tensor) -> Tensor:
        (weight, bias), width = weights, self.in_features
        if len(weight) == width:
            return dense(x, weight, bias)[None]
        by_branch = x.view(len(x), -1, width).transpose(0, 1)
        return torch.baddbmm(bias.view(-1, 1, width), by_branch, weight.view(-1, width, width).mT)


class StreamNorm(nn.LayerNorm, Exact):
    """Of the residual stream."""


class Norm(Rounded, nn.LayerNorm):
    """A LayerNorm of each branch."""

    def __init__(self, width: int, branches: int, eps: float = 1e-5) -> None:
        super().__init__(branches * width, eps)
        self.width = width

    def compute(self, weights: Sequence[Tensor], x: Tensor) -> Tensor:
        scale, bias = weights
        if len(scale) == self.width:
            return layer_norm(x, scale, bias, self.eps)
        normed = torch.layer_norm(x.view(-1, self.width), [self.width], eps=self.eps)
        return (normed.view(x.shape) * scale).add_(bias)


class Conv(Rounded, nn.Conv1d):
    """A convolution of kernel 3 along [rows, channels]. Blank input rows must be zero."""

    def __init__(self, inputs: int, outputs: int, groups: int) -> None:
        super().__init__(inputs, outputs, kernel_size=3, groups=groups, bias=False)
        self.weight.data = self.weight.data.mT.contiguous().mT  # channels last in memory, as the rows are

    def compute(self, weights: Sequence[Tensor], x: Tensor) -> Tensor:
        return convolve(x, *weights)


class ConvStack(nn.Module):
    """In each branch, twice: convolution, LayerNorm, ReLU. It gives a [rows, width] for each branch."""

    def __init__(self, inputs: int, width: int, branches: int = 1) -> None:
        super().__init__()
        self.width, self.branches = width, branches
        self.convs = nn.ModuleList(
            Conv(branches * each, branches * width, branches) for each in (inputs, width)
        )
        self.norms = nn.ModuleList(Norm(width, branches, NORM_EPS) for _ in self.convs)

    def forward(self, x: Tensor, blanks: Tensor) -> list[Tensor]:
        outputs: list[Tensor] = []
        layers: list[Any] = [*self.convs, *self.norms]
        for own, run in runs(layers, x, self.branches, 3 * x.numel() * self.width):
            for conv, norm in zip(run[:2], run[2:], strict=True):
                own = norm(conv(own))
                own.detach().index_fill_(0, blanks, 0)  # the ReLU then passes them no gradient
                own = own.relu_()
            outputs += [own] if own.shape[1] == self.width else own.split(self.width, dim=1)
        return outputs


class Readout(nn.Conv1d, Exact):
    """For each branch a convolution to a few outputs, in float32, since in bfloat16 many scores would tie.

    The last row must be blank: it is rolled round to stand before the first.
    """

    bias: nn.Parameter

    def __init__(self, width: int, biases: Sequence[list[float]]) -> None:
        self.sizes = [len(own) for own in biases]
        super().__init__(width, sum(self.sizes), kernel_size=3)
        self.weight.data = self.weight.data.mT.contiguous().mT
        self.bias = nn.Parameter(torch.tensor([bias for own in biases for bias in own]))

    def forward(self, branches: Sequence[Tensor]) -> Sequence[Tensor]:  # type: ignore[override]
        # With the rows along the second axis, which is many times as fast for so few outputs.
        kernels = self.weight.mT.flatten(0, 1).split([3 * size for size in self.sizes])
        taps = torch.cat(
            [kernel.mm(own.to(kernel.dtype).T) for kernel, own in zip(kernels, branches, strict=True)]
        )
        before, at, after = taps.unflatten(0, (-1, 3)).unbind(1)
        return ((before.roll(1, 1) + at + after.roll(-1, 1)).T + self.bias).split(self.sizes, dim=1)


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
        branch = branch.to(x.dtype)
        return ((branch if kept is None else branch.mul_(kept)) * self.scale).add_(x)


def zero_biases(module: nn.Module) -> None:
    for layer in module.modules():
        if isinstance(layer, nn.Linear | nn.Conv1d) and layer.bias is not None:
            nn.init.zeros_(layer.bias)


class _StoredApart:
    def __init__(self, child: str, weights: list[str], shares: Mapping[str, int]) -> None:
        self._names = {f"{child}.{one}": [f"{branch}.{one}" for branch in shares] for one in weights}
        self._shares = list(shares.values())

    def split(self, _: nn.Module, state: dict[str, Tensor], prefix: str, *__: object) -> None:
        for whole, parts in self._names.items():
            unit = len(tensor := state.pop(prefix + whole)) // sum(self._shares)
            pieces = tensor.split([unit * share for share in self._shares])
            state.update({prefix + part: piece for part, piece in zip(parts, pieces, strict=True)})

    def join(self, _: nn.Module, state: dict[str, Tensor], prefix: str, *__: object) -> None:
        for whole, parts in self._names.items():
            if all(prefix + part in state for part in parts):
                state[prefix + whole] = torch.cat([state.pop(prefix + part) for part in parts])


def store_apart(module: nn.Module, child: str, shares: Mapping[str, int]) -> None:
    """In state dicts and files, each branch of `child` has its own name, and its share of the weights."""
    hooks = _StoredApart(child, [name for name, _ in module.get_submodule(child).named_parameters()], shares)
    module.register_state_dict_post_hook(partial(hooks.split))  # torch marks it, which a method forbids
    module.register_load_state_dict_pre_hook(hooks.join)


def weights_of(module: nn.Module) -> dict[str, np.ndarray]:
    return {name: tensor.cpu().numpy() for name, tensor in module.state_dict().items()}
