"""The training loop of the detector, and of the projection that names novel proposals.

It uses AdamW, a linear warm-up and then a cosine, gradient clipping, and an exponential moving average (EMA)
of the weights.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim.swa_utils import get_ema_multi_avg_fn

from mgca.config.settings import Schedule
from mgca.errors import InputError
from mgca.training.checkpoint import Checkpoint, History

MAX_GRADIENT_NORM = 1.0
MULTIPLICATIONS_PER_THREAD = 2**26
Example = TypeVar("Example")


def seed_everything(*seed: int) -> np.random.Generator:
    """Seed torch, and return the generator for everything else."""
    rng = np.random.default_rng(seed)
    torch.manual_seed(int(rng.integers(2**63)))
    return rng


@contextmanager
def limit_cpu_threads(multiplications: int) -> Iterator[None]:
    """Use only as many threads as one layer keeps busy, given its multiplications for a batch.

    In a small network, waking a thread for an operation takes longer than the operation.
    """
    available = torch.get_num_threads()
    torch.set_num_threads(max(1, min(available, multiplications // MULTIPLICATIONS_PER_THREAD)))
    try:
        yield
    finally:
        torch.set_num_threads(available)


def learning_rate_factor(step: int, warmup: int, total: int) -> float:
    """Return the share of the peak learning rate at a step, counted from 0."""
    if step < warmup:
        return (step + 1) / warmup
    return (1 + math.cos(math.pi * (step - warmup) / (total - warmup))) / 2


def ema_decay(step: int, limit: float) -> float:
    """The decay rises to its limit, so that a short run is not averaged with its random start."""
    return min(limit, (1 + step) / (10 + step))


class Trainer:
    """Takes optimizer steps and keeps the EMA of the weights. No step synchronizes with the GPU."""

    def __init__(self, module: nn.Module, schedule: Schedule, batches_per_epoch: int) -> None:
        self.module, self.schedule = module, schedule
        self.steps, self.total_steps = 0, schedule.epochs * batches_per_epoch
        self.warmup_steps = min(schedule.warmup_epochs * batches_per_epoch, self.total_steps // 2)
        self.weights: list[Tensor] = [weight for weight in module.parameters() if weight.requires_grad]
        self.ema = [weight.detach().clone() for weight in self.weights]
        # There is no weight decay for 1-D parameters: the biases, norms and scales.
        groups: list[dict[str, Any]] = [
            {"params": [weight for weight in self.weights if weight.ndim > 1]},
            {"params": [weight for weight in self.weights if weight.ndim <= 1], "weight_decay": 0.0},
        ]
        self.optimizer = torch.optim.AdamW(groups, weight_decay=schedule.weight_decay, fused=True)

    def step(self, loss: Tensor) -> None:
        factor = learning_rate_factor(self.steps, self.warmup_steps, self.total_steps)
        for group in self.optimizer.param_groups:
            group["lr"] = self.schedule.learning_rate * factor
        self.optimizer.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(self.weights, MAX_GRADIENT_NORM)
        self.optimizer.step()
        update_ema = get_ema_multi_avg_fn(ema_decay(self.steps, self.schedule.weight_average))
        update_ema(self.ema, self.weights, None)
        self.steps += 1

    def _tensors(self) -> dict[str, Tensor]:
        kinds = {"weight": self.weights, "ema": self.ema, "buffer": list(self.module.buffers())}
        return {f"{kind}.{index}": tensor for kind in kinds for index, tensor in enumerate(kinds[kind])}

    def state(self) -> dict[str, Tensor]:
        """Return all that is needed to resume, as named tensors."""
        state = self._tensors() | {"steps": torch.tensor(self.steps)}
        for index, weight in enumerate(self.weights):
            for name, tensor in self.optimizer.state.get(weight, {}).items():
                state[f"adamw.{name}.{index}"] = tensor
        return state

    @torch.no_grad()
    def restore(self, state: Mapping[str, Tensor]) -> None:
        self.steps = int(state["steps"])
        for name, tensor in self._tensors().items():
            tensor.copy_(state[name].view(tensor.shape))
        for index, weight in enumerate(self.weights):
            if f"adamw.step.{index}" in state:  # A weight that no loss uses has no moments.
                moments = self.optimizer.state[weight]
                moments["step"] = state[f"adamw.step.{index}"].view(()).to(weight.device)
                for name in ("exp_avg", "exp_avg_sq"):  # Fused AdamW needs them laid out like the weight.
                    moments[name] = torch.empty_like(weight).copy_(
                        state[f"adamw.{name}.{index}"].view_as(weight)
                    )

    @torch.no_grad()
    def copy_ema_to_module(self) -> None:
        for weight, average in zip(self.weights, self.ema, strict=True):
            weight.copy_(average)


def fit(
    module: nn.Module,
    examples: Sequence[Example],
    compute_losses: Callable[[list[Example]], dict[str, Tensor]],
    schedule: Schedule,
    rng: np.random.Generator,
    on_epoch_end: Callable[[], None],
    checkpoint: Checkpoint,
) -> History:
    """Minimize the sum of `compute_losses(batch)`, and return each epoch's mean losses.

    Training resumes from `checkpoint`. At the end, the module holds the EMA of its weights.
    """
    batches_per_epoch = math.ceil(len(examples) / schedule.batch_size)
    trainer = Trainer(module, schedule, batches_per_epoch)
    state, history = checkpoint.load()
    if history:
        trainer.restore(state)
    for _ in history:  # Advance the progress bar past the finished epochs.
        on_epoch_end()

    module.train()
    for epoch in range(len(history), schedule.epochs):
        epoch_losses = []
        for batch in np.array_split(rng.permutation(len(examples)), batches_per_epoch):
            losses = compute_losses([examples[index] for index in batch])
            terms = torch.stack(list(losses.values()))
            trainer.step(terms.sum())
            epoch_losses.append(terms.detach())
        means = torch.stack(epoch_losses).mean(dim=0)
        if not means.isfinite().all():
            raise InputError(
                f"The loss is not finite in epoch {epoch + 1}. Lower learning_rate in params.yaml, "
                "or scale very large features down."
            )
        history.append(dict(zip(losses, means.tolist(), strict=True)))
        if checkpoint.is_due:
            checkpoint.save(trainer.state(), history)
        on_epoch_end()
    trainer.copy_ema_to_module()
    module.eval()
    return history
