"""Running a trained detector over videos, to proposals in seconds."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from mgca.config.parts import parts_in
from mgca.config.settings import Network
from mgca.data.dataset import Video
from mgca.errors import InputError
from mgca.features.store import FeatureStore
from mgca.features.streams import Stream
from mgca.io.storage import DETECTOR, file_digest
from mgca.model.files import load_detector
from mgca.model.mgca_net import MGCANet
from mgca.model.proposals import Proposals
from mgca.run.job import Worker

_TOP_CLASSES = 3
_STRETCH = 8192  # steps; a multiple of every level's stride


def _propose_in(
    detector: MGCANet, stream: Stream, video: int, first: int, stop: int, margin: int, gain: float
) -> Proposals:
    """For the positions from step `first` to before `stop`, with `margin` steps of context on both sides."""
    begin = max(0, first - margin)
    part = stream[begin : stop + margin]
    values = part.with_change(gain).values if gain else part.values
    outputs = detector([torch.from_numpy(values).to(detector.level_scales.device)], begin)
    positions = outputs.positions
    real = (positions.video >= 0) & (positions.step >= first) & (positions.step < stop)
    absent = outputs.distances[:, :0]
    classes = absent if outputs.classes is None else outputs.classes
    top = classes.sigmoid().topk(min(_TOP_CLASSES, classes.shape[1]), dim=1)
    start, end = (stream.clock.seconds(bound[real].cpu().numpy()) for bound in outputs.segments())
    presence = absent if outputs.presence is None else outputs.presence.sigmoid()[:, None]
    scores = outputs.actionness.sigmoid(), presence, top.indices.int(), top.values
    actionness, aps, base_class, probability = (score[real].cpu().numpy() for score in scores)
    extra = {name: head.values[real].cpu().numpy() for name, head in outputs.extra.items()}
    return Proposals(np.full(len(start), video), start, end, actionness, aps, base_class, probability, extra)


@torch.inference_mode()
def propose(
    detector: MGCANet, features: Stream, duration: float, video: int, name: str = "a video"
) -> Proposals:
    """One proposal for every position of one whole video, from its video features as they are stored.

    A long one goes in stretches, each with all the context that can reach it, so the result is the same.
    """
    network = detector.network
    # The change is joined to one stretch at a time, unless the video is resized, which must come after it.
    stream, gain = (
        (features.for_network(network, duration), 0)
        if network.resize_steps
        else (features, network.change_gain)
    )
    steps = len(stream.values)
    margin = (network.window // 2 + 4) * 2**network.levels
    length = steps if network.global_last_level or any(parts_in(network)) else _STRETCH
    firsts = range(0, steps, length)
    found = Proposals.join(
        [_propose_in(detector, stream, video, at, at + length, margin, gain) for at in firsts]
    )
    if not all(np.isfinite(column).all() for column in found.columns().values()):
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
        network = Network(**DETECTOR.about(self.detector)["network"])  # for the code of its parts
        return file_digest(self.detector), network, self.store.fingerprint(self.videos, "video")

    def make(self, target: Path, worker: Worker) -> None:
        detector = load_detector(self.detector, self.store.signatures["video"], worker.device)
        parts = []
        for index, video in enumerate(self.videos):
            parts.append(
                propose(detector, self.store.stream(video, "video"), video.duration, index, video.name)
            )
            worker.tick()
        Proposals.join(parts).save(target)
