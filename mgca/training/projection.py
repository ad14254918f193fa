"""The job that trains one split's projection, on the true segments of its base classes."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from mgca.config.settings import Model
from mgca.data.dataset import Video
from mgca.io.storage import PROJECTION
from mgca.model.files import numpy_weights
from mgca.model.mgca_net import Projection, contrastive_loss, draw_candidates
from mgca.run.job import Worker
from mgca.training.checkpoint import checkpoint_for
from mgca.training.trainer import fit, limit_cpu_threads, seed_everything
from mgca.training.training_set import TrainingSet


@dataclass(frozen=True)
class ProjectionTraining:
    model: Model
    training_set: TrainingSet
    texts: np.ndarray  # [base classes, D], the fused text features

    @property
    def ticks(self) -> int:
        return self.model.schedule.epochs

    def inputs(self) -> object:
        model, negatives = self.model, min(self.model.n_neg, len(self.texts) - 1)
        return model.schedule, negatives, model.seed, self.training_set.fingerprint("image"), self.texts

    def _example(self, video: Video, device: str) -> tuple[Tensor, Tensor]:
        """Return the mean frame feature and the class of each of a video's instances."""
        start, end = np.array([(instance.start, instance.end) for instance in video.instances]).T
        labels = [self.training_set.classes.index(instance.label) for instance in video.instances]
        pooled = self.training_set.store.image(video).pooled(start, end)
        return torch.tensor(pooled, device=device), torch.tensor(labels, device=device)

    def make(self, target: Path, worker: Worker) -> None:
        examples = [self._example(video, worker.device) for video in self.training_set.videos]
        texts = torch.tensor(self.texts, device=worker.device)
        rng = seed_everything(self.model.seed, *self.training_set.seed)
        projection = Projection(texts.shape[1]).to(worker.device)
        if len(texts) == 1:  # With no negative class it learns nothing, so it starts as the identity.
            torch.nn.init.zeros_(projection.up.weight)

        def compute_losses(batch: list[tuple[Tensor, Tensor]]) -> dict[str, Tensor]:
            pooled, labels = map(torch.cat, zip(*batch, strict=True))
            candidates = draw_candidates(labels, len(texts), self.model.n_neg)
            return {"contrastive": contrastive_loss(projection(pooled), texts, candidates)}

        schedule, image = self.model.schedule, self.training_set.store.signatures["image"]
        with checkpoint_for(target, rng, worker.device) as checkpoint, limit_cpu_threads(0):
            history = fit(projection, examples, compute_losses, schedule, rng, worker.tick, checkpoint)
            weights = numpy_weights(projection)
            PROJECTION.save(target, weights, losses=history, encoder=image.encoder, frame=image.frame)
