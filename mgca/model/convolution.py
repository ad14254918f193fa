"""Convolutions and matrix products along packed rows, in the forms that are fastest."""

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


def _convolve(x: Tensor, weight: Tensor, groups: int) -> Tensor:
    picture = x.view(1, 1, *x.shape).permute(0, 3, 1, 2)  # of one line, channels last
    out = conv2d(picture, weight.unsqueeze(2), padding=(0, 1), groups=groups)
    return out.permute(0, 2, 3, 1).flatten(0, 2)


class _SparseGradient(torch.autograd.Function):
    """A convolution whose gradients are matrix products over just the rows that have any.

    Few have in the localizer, which learns at positives alone, and in the predictor, inside instances.
    """

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, groups: int) -> Tensor:
        ctx.save_for_backward(x, weight)
        return _convolve(x, weight, groups).detach()

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, Tensor, None]:
        (x, weight), [gradient] = ctx.saved_tensors, gradients
        rows, inputs = len(x), weight.shape[1]
        groups = x.shape[1] // inputs
        gradient = pad(gradient, (0, 0, 1, 1)).view((rows + 2) * groups, -1)
        live = (torch.linalg.vector_norm(gradient, dim=1) != 0).view(-1, groups).numpy()
        live = live[:-2] | live[1:-1] | live[2:]
        to_x, to_weight = torch.zeros_like(x) if ctx.needs_input_grad[0] else None, torch.empty_like(weight)
        for group, (own, to_own) in enumerate(
            zip(weight.chunk(groups), to_weight.chunk(groups), strict=True)
        ):
            count = (int(live[:, group].sum()) // _LIVE_MULTIPLE + 1) * _LIVE_MULTIPLE
            chosen = np.argsort(~live[:, group], kind="stable")[:count] * groups + group
            # For each row, the gradients of the outputs that it went into, by taps 0, 1 and 2.
            taps = torch.from_numpy((chosen[:, None] + [2 * groups, groups, 0]).ravel())
            reached, chosen = gradient.index_select(0, taps).view(len(chosen), -1), torch.from_numpy(chosen)
            given = x.view(-1, inputs).index_select(0, chosen)
            to_own.permute(2, 0, 1).copy_(_product(reached.T, given).view(3, -1, inputs))
            if to_x is not None:
                to_x.view(-1, inputs).index_add_(
                    0, chosen, _product(reached, own.permute(2, 0, 1).flatten(0, 1))
                )
        return to_x, to_weight, None


def convolve(x: Tensor, weight: Tensor, groups: int) -> Tensor:
    """[rows, inputs] by [outputs, inputs / groups, 3], with zero past both ends."""
    if weight.shape[1] > 1 and is_large_on_cpu(x, len(x) * weight.numel() // groups):
        return _SparseGradient.apply(x, weight, groups)
    return _convolve(x, weight, groups)
