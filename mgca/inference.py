"""Running a trained detector over videos, to proposals in seconds."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from mgca.data.dataset import Video
from mgca.decoding.proposals import Proposals
from mgca.errors import InputError
from mgca.features.store import FeatureStore
from mgca.features.streams import Stream
from mgca.jobs.job import Worker
from mgca.model.detector import Detector
from mgca.model.files import load_detector
from mgca.storage import code_digest, file_digest

_TOP_CLASSES = 3
_STRETCH = 16384  # steps; a multiple of every level's stride
_CODE = (
    "devices.py",
    "inference.py",
    "model",
    "decoding/proposals.py",
    "features/store.py",
    "features/streams.py",
    "features/clock.py",
)


def _propose_in(
    detector: Detector, stream: Stream, video: int, first: int, stop: int, margin: int
) -> Proposals:
    """For the positions from step `first` to before `stop`, with `margin` steps of context on both sides."""
    begin = max(0, first - margin)
    values = torch.from_numpy(stream.values[begin : stop + margin]).to(detector.level_scales.device)
    outputs = detector([values], begin)
    positions = outputs.positions
    real = (positions.video >= 0) & (positions.step >= first) & (positions.step < stop)
    absent = outputs.distances[:, :0]
    classes = absent if outputs.classes is None else outputs.classes
    top = classes.sigmoid().topk(min(_TOP_CLASSES, classes.shape[1]), dim=1)
    start, end = (stream.clock.seconds(bound[real].cpu().numpy()) for bound in outputs.segments())
    presence = absent if outputs.presence is None else outputs.presence.sigmoid()[:, None]
    scores = outputs.actionness.sigmoid(), presence, top.indices.int(), top.values
    return Proposals(np.full(len(start), video), start, end, *(score[real].cpu().numpy() for score in scores))


@torch.inference_mode()
def propose(detector: Detector, stream: Stream, video: int, name: str = "a video") -> Proposals:
    """One proposal for every position of one whole video.

    A long one goes in stretches, each with all the context that can reach it, so the result is the same.
    """
    network, steps = detector.network, len(stream.values)
    margin = (network.window // 2 + 4) * 2**network.levels
    length = steps if network.global_last_level else _STRETCH
    firsts = range(0, steps, length)
    found = Proposals.join([_propose_in(detector, stream, video, at, at + length, margin) for at in firsts])
    if not all(np.isfinite(column).all() for column in vars(found).values()):
        raise InputError(
            f"The detector's outputs for {name} are not finite. Check that its features have the same scale "
            "as those that it was trained on."
        )
    return found


@dataclass(frozen=True)
class Inference:
    detector: Path
    videos: list[Video]
    store: FeatureStore

    @property
    def ticks(self) -> int:
        return len(self.videos)

    def inputs(self) -> object:
        return (
            "proposals",
            file_digest(self.detector),
            self.store.fingerprint(self.videos, "video"),
            code_digest(*_CODE),
        )

    def make(self, target: Path, worker: Worker) -> None:
        detector = load_detector(self.detector, self.store.signatures["video"], worker.device)
        parts = []
        for index, video in enumerate(self.videos):
            parts.append(propose(detector, self.store.video(video, detector.network), index, video.name))
            worker.tick()
        Proposals.join(parts).save(target)
