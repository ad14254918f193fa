"""The trainer: AdamW, warm-up then cosine, clipping, and an EMA of the weights."""

import ctypes
import math
import platform
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim.adamw import adamw

from mgca.config.settings import Schedule
from mgca.errors import InputError
from mgca.training.checkpoint import Checkpoint, History
from mgca.training.weights import Weights

_MAX_GRADIENT_NORM = 1.0
_PRODUCTS_A_THREAD = 2**26  # multiplications in one layer
Example = TypeVar("Example")


def seed_everything(*seed: int) -> np.random.Generator:
    """Seed torch, and return the generator for everything else."""
    rng = np.random.default_rng(seed)
    torch.manual_seed(int(rng.integers(2**63)))
    return rng


@contextmanager
def threads_for(products: int) -> Iterator[None]:
    """Only as many threads as a layer of so many multiplications keeps busy.

    Waking a thread for each operation of a small network takes longer than the operation.
    """
    before = torch.get_num_threads()
    torch.set_num_threads(max(1, min(before, products // _PRODUCTS_A_THREAD)))
    try:
        yield
    finally:
        torch.set_num_threads(before)


def rate_factor(step: int, warmup: int, total: int) -> float:
    """The share of the peak learning rate at a step, counted from 0."""
    if step < warmup:
        return (step + 1) / warmup
    return (1 + math.cos(math.pi * (step - warmup) / (total - warmup))) / 2


def ema_decay(step: int, limit: float) -> float:
    """The decay rises to its limit, so that a short run is not averaged with its random start."""
    return min(limit, (1 + step) / (10 + step))


def _keep_freed_memory() -> None:
    """glibc would hand a step's tensors back to the system, and the next step would fault them in again."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold, mallopt = -1, -3, ctypes.CDLL(None).mallopt
        mallopt(trim_threshold, 2**30)
        mallopt(mmap_threshold, 2**25)  # its greatest


class Trainer:
    """Optimizer steps, with the moving average (EMA) of the weights. A step never waits for the device.

    AdamW is called as a function, since its class takes seconds to import a compiler.
    """

    def __init__(
        self, module: nn.Module, schedule: Schedule, batches: int, precision: torch.dtype = torch.float32
    ) -> None:
        self._module, self._schedule, self._weights = module, schedule, Weights(module, precision)
        self._total = schedule.epochs * batches
        self._warmup = min(schedule.warmup_epochs * batches, self._total // 2)
        self._ema = [one.detach().clone() for one in self._weights.values]
        self._means, self._squares = ([torch.zeros_like(one) for one in self._ema] for _ in range(2))
        self._updates = [one.new_zeros((), dtype=torch.float32) for one in self._ema]
        self._steps = 0
        _keep_freed_memory()

    def step(self, loss: Tensor) -> None:
        loss.backward()
        schedule, values, gradients = self._schedule, self._weights.values, self._weights.take_gradients()
        norm = torch.stack(torch._foreach_norm(list(gradients.values()))).norm()
        excess = ((norm + 1e-6) / _MAX_GRADIENT_NORM).clamp(min=1)  # AdamW divides the gradients by it
        with torch.no_grad():
            for decays in (True, False):
                chosen = [index for index in gradients if self._weights.decays[index] == decays]
                adamw(
                    [values[index] for index in chosen],
                    [gradients[index] for index in chosen],
                    [self._means[index] for index in chosen],
                    [self._squares[index] for index in chosen],
                    max_exp_avg_sqs=[],
                    state_steps=[self._updates[index] for index in chosen],
                    lr=schedule.learning_rate * rate_factor(self._steps, self._warmup, self._total),
                    weight_decay=schedule.weight_decay if decays else 0.0,
                    grad_scale=excess,
                    beta1=0.9,
                    beta2=0.999,
                    eps=1e-8,
                    amsgrad=False,
                    maximize=False,
                    fused=True,
                )
            torch._foreach_lerp_(self._ema, values, 1 - ema_decay(self._steps, schedule.weight_average))
            self._weights.publish()
        self._steps += 1

    def state(self) -> dict[str, Tensor]:
        kinds = {
            "weights": self._weights.values,
            "buffers": list(self._module.buffers()),
            "average": self._ema,
            "means": self._means,
            "squares": self._squares,
            "updates": self._updates,
        }
        tensors = {f"{kind}.{index}": one for kind, own in kinds.items() for index, one in enumerate(own)}
        return tensors | {"steps": torch.tensor(self._steps)}

    @torch.no_grad()
    def restore(self, state: Mapping[str, Tensor]) -> None:
        for name, tensor in self.state().items():
            tensor.copy_(state[name].reshape(tensor.shape))
        self._weights.publish()
        self._steps = int(state["steps"])

    @torch.no_grad()
    def adopt_ema(self) -> None:
        torch._foreach_copy_(self._weights.values, self._ema)
        self._weights.stop_rounding()


def fit(
    module: nn.Module,
    examples: Sequence[Example],
    losses_of: Callable[[list[Example]], dict[str, Tensor]],
    schedule: Schedule,
    rng: np.random.Generator,
    epoch_done: Callable[[], None],
    checkpoint: Checkpoint,
    precision: torch.dtype = torch.float32,
) -> History:
    """Minimize the sum of `losses_of(batch)`, and return each epoch's mean losses.

    It carries on from `checkpoint`. The module is left holding the averaged weights of the last epoch.
    """
    batches = math.ceil(len(examples) / schedule.batch_size)
    trainer = Trainer(module, schedule, batches, precision)
    state, history = checkpoint.load()
    if history:
        trainer.restore(state)
    for _ in history:
        epoch_done()
    module.train()
    for epoch in range(len(history), schedule.epochs):
        seen = []
        for batch in np.array_split(rng.permutation(len(examples)), batches):
            losses = losses_of([examples[index] for index in batch])
            values = torch.stack(list(losses.values()))
            trainer.step(values.sum())
            seen.append(values.detach())
        means = torch.stack(seen).mean(dim=0)
        if not means.isfinite().all():
            raise InputError(
                f"The loss is not finite in epoch {epoch + 1}. Lower learning_rate in params.yaml, "
                "or scale very large features down."
            )
        history.append(dict(zip(losses, means.tolist(), strict=True)))
        if checkpoint.is_due:
            checkpoint.save(trainer.state(), history)
        epoch_done()
    trainer.adopt_ema()
    module.eval()
    return history
