"""Matrix products, convolutions and norms along packed rows, in the forms that are fastest on each device."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import conv2d, linear, pad

_LARGE = 2**22  # multiplications
_LIVE_MULTIPLE = 128  # rows. Kernels are reused when shapes repeat


def is_large_on_cpu(x: Tensor, multiplications: int) -> bool:
    """Then arithmetic takes the time. Elsewhere it is the number of operations that does."""
    return x.is_cpu and multiplications > _LARGE


def _suits_onednn(a: Tensor, b: Tensor) -> bool:
    """In float32 torch multiplies by MKL, which leaves out the widest instructions of AMD's processors."""
    large = a.dtype == torch.float32 and is_large_on_cpu(a, len(a) * b.numel())
    return large and torch.backends.mkldnn.is_available()


def _product(a: Tensor, b: Tensor) -> Tensor:
    if _suits_onednn(a, b):
        return torch.ops.mkldnn._linear_pointwise(a.contiguous(), b.T, None, "none", [], "")
    return a.mm(b)


class _OnednnLinear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        ctx.save_for_backward(x, weight)
        return _product(x, weight.T).add_(bias)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        (x, weight), [gradient] = ctx.saved_tensors, gradients
        return _product(gradient, weight), _product(gradient.T, x), gradient.sum(dim=0)


def dense(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return _OnednnLinear.apply(x, weight, bias) if _suits_onednn(x, weight) else linear(x, weight, bias)


def _convolve(x: Tensor, weight: Tensor) -> Tensor:
    picture = x.view(1, 1, *x.shape).permute(0, 3, 1, 2)  # of one line, channels last
    out = conv2d(picture, weight.unsqueeze(2), padding=(0, 1), groups=x.shape[1] // weight.shape[1])
    return out.permute(0, 2, 3, 1).flatten(0, 2).contiguous()


def _rows(x: Tensor, numbers: np.ndarray) -> Tensor:
    return x.index_select(0, torch.from_numpy(numbers.ravel()))


class _SparseGradient(torch.autograd.Function):
    """A convolution whose gradients are matrix products over just the rows that have any.

    Few have in the localizer, which learns at positives alone, and in the predictor, inside instances.
    """

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor) -> Tensor:
        ctx.save_for_backward(x, weight)
        return _convolve(x, weight).detach()

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, Tensor]:
        (x, weight), [gradient] = ctx.saved_tensors, gradients
        rows, gradient = np.arange(len(x)), pad(gradient, (0, 0, 1, 1))
        live = torch.linalg.vector_norm(gradient, dim=1).bool().numpy()
        live = live[:-2] | live[1:-1] | live[2:]
        # Some rows that have none go along, to round the count up.
        spare = np.flatnonzero(~live)[: _LIVE_MULTIPLE - live.sum() % _LIVE_MULTIPLE]
        live[spare] = True
        if is_sparse := not live.all():
            rows, x = rows[live], _rows(x, rows[live])
        # For each row, the gradients of the outputs that it went into, by taps 0, 1 and 2.
        reached = _rows(gradient, rows[:, None] + [2, 1, 0]).view(len(rows), -1)
        to_weight = _product(reached.T, x).view(3, len(weight), -1).permute(1, 2, 0)
        if not ctx.needs_input_grad[0]:
            return None, to_weight
        to_x = _product(reached, weight.permute(2, 0, 1).flatten(0, 1))
        if is_sparse:
            to_x = _rows(pad(to_x, (0, 0, 1, 0)), live.cumsum() * live)
        return to_x, to_weight


def convolve(x: Tensor, weight: Tensor) -> Tensor:
    """[rows, inputs] by [outputs, inputs / groups, 3], with zero past both ends."""
    if weight.shape[1] == x.shape[1] and is_large_on_cpu(x, len(x) * weight.numel()):
        return _SparseGradient.apply(x, weight)
    return _convolve(x, weight)


def layer_norm(x: Tensor, scale: Tensor, bias: Tensor, eps: float) -> Tensor:
    """A CPU's bfloat16 kernel sums the weights' gradients in bfloat16, and loses up to a third of them."""
    if x.is_cpu and x.dtype == torch.bfloat16 and torch.is_grad_enabled():
        return layer_norm(x.float(), scale.float(), bias.float(), eps).bfloat16()
    return torch.layer_norm(x, scale.shape, scale, bias, eps)
