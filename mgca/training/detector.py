"""Training one detector on one split."""

from dataclasses import dataclass
from pathlib import Path

from torch import Tensor, nn

from mgca.config.settings import Model
from mgca.jobs.job import Worker
from mgca.model.detector import Detector
from mgca.model.files import save_detector
from mgca.model.losses import DetectorLoss
from mgca.training.batches import Sample, Samples, collate, with_look_of
from mgca.training.checkpoint import checkpoint_for
from mgca.training.lesson import Lesson
from mgca.training.loop import fit, seed_everything


@dataclass(frozen=True)
class DetectorTraining:
    model: Model
    lesson: Lesson

    @property
    def ticks(self) -> int:
        return self.model.schedule.epochs

    def inputs(self) -> object:
        return "detector", self.model.model_dump(exclude={"n_neg"}), self.lesson.fingerprint("video")

    def make(self, target: Path, worker: Worker) -> None:
        network, supervision, classes = self.model.network, self.model.supervision, self.lesson.classes
        samples = Samples(self.lesson, network, supervision.min_instance_share, worker.device)
        rng = seed_everything(self.model.seed, *self.lesson.stream)
        detector = Detector(network, samples[0].features.shape[1], classes).to(worker.device)
        loss = DetectorLoss(supervision, network.levels, len(classes)).to(worker.device)

        look = detector.inputs // 2 if network.change_gain else detector.inputs

        def shown(index: int) -> Sample:
            crop = (own := samples[index]).crop(supervision.crop_steps, rng)
            if supervision.look_swap and rng.random() < supervision.look_swap:
                return with_look_of(samples[int(rng.integers(len(samples)))], own, crop, look)
            return crop

        def losses_of(batch: list[int]) -> dict[str, Tensor]:
            videos, instances = collate([shown(index) for index in batch], worker.device)
            return loss(detector(videos), instances)

        with checkpoint_for(target, rng, worker.device) as checkpoint:
            trained, schedule = nn.ModuleList([detector, loss]), self.model.schedule
            losses = fit(trained, range(len(samples)), losses_of, schedule, rng, worker.tick, checkpoint)
            save_detector(target, detector, self.lesson.store.signatures["video"], losses)
