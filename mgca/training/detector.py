"""Training one detector on one split."""

from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import torch
from torch import Tensor, nn

from mgca.config.settings import Model
from mgca.errors import InputError
from mgca.model.files import save_detector
from mgca.model.mgca_net import Loss, MGCANet
from mgca.model.targets import Instances
from mgca.run.job import Worker
from mgca.training.batches import Sample, Samples, collate, with_look_of
from mgca.training.checkpoint import checkpoint_for
from mgca.training.trainer import fit, seed_everything, threads_for
from mgca.training.training_set import TrainingSet

_PROBED = 4  # crops


def _require_alive(detector: MGCANet, loss: Loss, videos: list[Tensor], instances: Instances) -> None:
    """An output is dead if it is constant and gets no gradient, so that no training would change it."""
    outputs = detector(videos)
    values = {
        "localizer": outputs.distances,
        "actionness": outputs.actionness,
        "classifier": outputs.classes,
        "predictor": outputs.presence,
    }
    total = torch.stack(list(loss(outputs, instances).values())).sum()
    [gradient] = torch.autograd.grad(total, detector.readout.bias)
    for name, own in zip(detector.heads, gradient.split(detector.readout.sizes), strict=True):
        output = values[name]
        if output is not None and len(rows := output[outputs.positions.video >= 0]) > 1:
            is_constant = rows.amax(dim=0) == rows.amin(dim=0)
            if (is_constant & (own == 0)).any():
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
        return (
            model.network,
            model.schedule,
            model.supervision,
            model.seed,
            self.training_set.fingerprint("video"),
        )

    def make(self, target: Path, worker: Worker) -> None:
        network, supervision, classes = self.model.network, self.model.supervision, self.training_set.classes
        samples = Samples(
            self.training_set, network, supervision.min_instance_share, worker.device, worker.share
        )
        rng = seed_everything(self.model.seed, *self.training_set.stream)
        detector = MGCANet(network, samples[0].features.shape[1], classes).to(worker.device)
        loss = Loss(supervision, network.levels, len(classes)).to(worker.device)

        look = detector.inputs // 2 if network.change_gain else detector.inputs

        def shown(place: int) -> Sample:
            crop = (own := samples.at(place, rng)).crop(supervision.crop_steps, rng)
            if supervision.look_swap and rng.random() < supervision.look_swap:
                return with_look_of(samples[int(rng.integers(len(samples)))], own, crop, look)
            return crop

        def losses_of(batch: list[int]) -> dict[str, Tensor]:
            videos, instances = collate([shown(place) for place in batch], worker.device)
            return loss(detector(videos), instances)

        rows = self.model.schedule.batch_size * supervision.crop_steps
        with checkpoint_for(target, rng, worker.device) as checkpoint, threads_for(rows * network.width**2):
            trained, schedule = nn.ModuleList([detector, loss]), self.model.schedule
            losses = fit(
                trained,
                samples.epoch,
                losses_of,
                schedule,
                rng,
                worker.tick,
                checkpoint,
                detector.precision,
            )
            labelled = (
                one for index in rng.permutation(len(samples)) if len((one := samples[int(index)]).labels)
            )
            some = [one.crop(supervision.crop_steps, rng) for one in islice(labelled, _PROBED)]
            _require_alive(detector, loss, *collate(some, worker.device))
            save_detector(target, detector, self.training_set.store.signatures["video"], losses)
