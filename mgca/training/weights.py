"""A module's many parameters as a few long tensors, so that updating them takes few operations."""

import torch
from torch import Tensor, nn

from mgca.model.layers import Exact, Rounded

_ALIGNMENT = 64  # values. Matrix kernels are fastest on aligned memory


def _decays(parameter: Tensor) -> bool:
    """Biases, norms and scales, which are the one-dimensional parameters, do not."""
    return parameter.ndim > 1


def _taken(parameter: Tensor) -> Tensor:
    gradient, parameter.grad = parameter.grad, None
    return torch.zeros_like(parameter) if gradient is None else gradient


class _Buffer:
    """Parameters end to end, at their full precision. They become views of it, or of a rounded copy."""

    def __init__(self, parameters: list[nn.Parameter], dtype: torch.dtype) -> None:
        self.parameters = parameters
        self._sizes = [-(-one.numel() // _ALIGNMENT) * _ALIGNMENT for one in parameters]
        self.values = parameters[0].new_zeros(sum(self._sizes))
        torch._foreach_copy_(self._views(self.values), [one.detach() for one in parameters])
        self._gradient = torch.zeros_like(self.values)
        self._gradients = self._views(self._gradient)
        self.use_as(dtype)

    def _views(self, flat: Tensor) -> list[Tensor]:
        parts = zip(flat.split(self._sizes), self.parameters, strict=True)
        return [part.as_strided(one.shape, one.stride()) for part, one in parts]

    def use_as(self, dtype: torch.dtype) -> None:
        self.used = self.values.to(dtype)
        for parameter, view in zip(self.parameters, self._views(self.used), strict=True):
            parameter.data = view

    def gathered(self) -> Tensor:
        torch._foreach_copy_(self._gradients, [_taken(one) for one in self.parameters])
        return self._gradient


class Weights:
    """`values` are what an optimizer updates. Rounded layers hold theirs in `precision` meanwhile.

    A researcher's own layers keep their parameters where they are, since they may move or not use them.
    """

    def __init__(self, module: nn.Module, precision: torch.dtype) -> None:
        def parameters_of(kind: type) -> list[nn.Parameter]:
            layers = (layer for layer in module.modules() if isinstance(layer, kind))
            return [one for layer in layers for one in layer.parameters() if one.requires_grad]

        self._buffers = [
            _Buffer(alike, dtype)
            for kind, dtype in ((Rounded, precision), (Exact, torch.float32))
            for decays in (True, False)
            if (alike := [one for one in parameters_of(kind) if _decays(one) == decays])
        ]
        held = {one for buffer in self._buffers for one in buffer.parameters}
        loose = [one for one in module.parameters() if one.requires_grad and one not in held]
        self.values = [buffer.values for buffer in self._buffers] + loose
        self.decays = [_decays(one) for one in [buffer.parameters[0] for buffer in self._buffers] + loose]

    def take_gradients(self) -> dict[int, Tensor]:
        """By their place in `values`. A parameter outside the buffers has none if the loss did not use it."""
        gathered = {index: buffer.gathered() for index, buffer in enumerate(self._buffers)}
        return gathered | {
            index: _taken(one) for index, one in enumerate(self.values) if one.grad is not None
        }

    def publish(self) -> None:
        """To call after a change to `values`."""
        for buffer in self._buffers:
            if buffer.used is not buffer.values:
                buffer.used.copy_(buffer.values)

    def stop_rounding(self) -> None:
        for buffer in self._buffers:
            buffer.use_as(buffer.values.dtype)
