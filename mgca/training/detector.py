"""The job that trains one detector on one split."""

from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor, nn

from mgca.config.settings import Model
from mgca.errors import InputError
from mgca.model.files import save_detector
from mgca.model.mgca_net import Loss, MGCANet
from mgca.model.packing import Batch
from mgca.model.targets import Instances
from mgca.precision import fast_precision, has_native_bf16
from mgca.run.job import Worker
from mgca.training.batches import Samples, collate
from mgca.training.checkpoint import checkpoint_for
from mgca.training.trainer import fit, limit_cpu_threads, seed_everything
from mgca.training.training_set import TrainingSet

CROPS_TO_CHECK = 4  # A trained detector is checked for dead outputs on this many crops.


class TrainingStep(nn.Module):
    """Computes a batch's losses. `torch.compile(fullgraph=True)` takes it whole."""

    def __init__(self, detector: MGCANet, loss: Loss) -> None:
        super().__init__()
        self.detector, self.loss = detector, loss
        self.bf16 = detector.network.bf16 and has_native_bf16(detector.device)

    def forward(self, batch: Batch, instances: Instances) -> dict[str, Tensor]:
        with torch.autocast(batch.features.device.type, torch.bfloat16, enabled=self.bf16):
            outputs = self.detector(batch)
        return self.loss(outputs, instances)


def require_live_outputs(detector: MGCANet, loss: Loss, batch: Batch, instances: Instances) -> None:
    """Refuse a detector with a dead output: one that is constant and gets no gradient."""
    with fast_precision(detector.device, detector.network.bf16):
        outputs = detector(batch)
    total_loss = torch.stack(list(loss(outputs, instances).values())).sum()
    heads = {
        "localizer": (detector.localizer, outputs.distances),
        "actionness": (detector.actionness, outputs.actionness),
        "classifier": (detector.classifier, outputs.classes),
        "predictor": (detector.predictor, outputs.presence),
    }
    mask = outputs.positions.mask
    for name, (head, values) in heads.items():
        if head is None or values is None or mask.sum() < 2:
            continue
        is_constant = values[mask].amax(dim=0) == values[mask].amin(dim=0)
        [gradient] = torch.autograd.grad(total_loss, head.out.get_parameter("bias"), retain_graph=True)
        if (is_constant & (gradient == 0)).any():
            raise InputError(
                f"An output of the {name} died in training: it is constant, and has no gradient. "
                "Lower learning_rate, or change seed, in params.yaml."
            )


@dataclass(frozen=True)
class DetectorTraining:
    model: Model
    training_set: TrainingSet

    @property
    def ticks(self) -> int:
        return self.model.schedule.epochs

    def inputs(self) -> object:
        model = self.model
        data = self.training_set.fingerprint("video", with_motion=bool(model.network.motion_rate))
        return model.network, model.schedule, model.supervision, model.seed, data

    def make(self, target: Path, worker: Worker) -> None:
        network, schedule, supervision = self.model.network, self.model.schedule, self.model.supervision
        classes, device = self.training_set.classes, worker.device
        samples = Samples(self.training_set, network, supervision.min_instance_share, device, worker.share)
        rng = seed_everything(self.model.seed, *self.training_set.seed)
        detector = MGCANet(network, samples[0].features.shape[1], classes).to(device)
        loss = Loss(supervision, network.levels, len(classes)).to(device)
        step = TrainingStep(detector, loss)

        def make_batch(slots: list[int]) -> tuple[Batch, Instances]:
            crops = [samples.at(slot, rng).crop(supervision.crop_steps, rng) for slot in slots]
            return collate(crops, network.levels, device)

        def compute_losses(slots: list[int]) -> dict[str, Tensor]:
            return step(*make_batch(slots))

        layer_size = schedule.batch_size * supervision.crop_steps * network.width**2
        with checkpoint_for(target, rng, device) as checkpoint, limit_cpu_threads(layer_size):
            history = fit(step, samples.epoch, compute_losses, schedule, rng, worker.tick, checkpoint)
            slots = rng.permutation(samples.labelled)[:CROPS_TO_CHECK].tolist()
            require_live_outputs(detector, loss, *make_batch(slots))
            save_detector(target, detector, self.training_set.store.signatures["video"], history)
