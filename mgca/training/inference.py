"""Running a trained detector over whole videos, which gives proposals in seconds."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from mgca.config.parts import find_parts
from mgca.config.settings import Network
from mgca.data.dataset import Video
from mgca.errors import InputError
from mgca.features.store import FeatureStore
from mgca.features.streams import Stream
from mgca.io.storage import DETECTOR, file_digest
from mgca.model.files import load_detector
from mgca.model.mgca_net import MGCANet
from mgca.model.packing import pack
from mgca.model.proposals import Proposals
from mgca.precision import fast_precision
from mgca.run.job import Worker

TOP_CLASSES = 3  # A proposal keeps this many of its likeliest base classes.
CHUNK_STEPS = 8192  # This must be a multiple of every level's stride.


def _propose_in_chunk(
    detector: MGCANet, features: Stream, duration: float, video: int, chunk: range
) -> Proposals:
    """Return the proposals of the positions in `chunk`. The network also sees all that can reach them."""
    network = detector.network
    reach = (network.window // 2 + 4) * 2**network.levels
    first = max(0, chunk.start - reach)
    context = features.for_network(network, duration, slice(first, chunk.stop + reach))
    with fast_precision(detector.device, network.bf16):
        outputs = detector(
            pack([torch.from_numpy(context.values).to(detector.device)], network.levels, first)
        )

    positions = outputs.positions
    keep = positions.mask & (positions.step >= chunk.start) & (positions.step < chunk.stop)

    def column(values: Tensor) -> np.ndarray:
        return values[keep].cpu().numpy()

    no_head = outputs.distances[:, :0]
    classes = no_head if outputs.classes is None else outputs.classes
    top = classes.sigmoid().topk(min(TOP_CLASSES, classes.shape[1]), dim=1)
    start, end = (context.clock.seconds(column(bound) - first) for bound in outputs.segments())
    return Proposals(
        video=np.full(len(start), video),
        start=start,
        end=end,
        actionness=column(outputs.actionness.sigmoid()),
        presence=column(no_head if outputs.presence is None else outputs.presence.sigmoid()[:, None]),
        base_class=column(top.indices.int()),
        base_probability=column(top.values),
        extra={name: column(head.values) for name, head in outputs.extra.items()},
    )


@torch.inference_mode()
def propose(
    detector: MGCANet, features: Stream, duration: float, video: int, name: str = "a video"
) -> Proposals:
    """Return a proposal for every position of one video, given its video features as they are stored.

    A long video goes through the network in chunks, which saves memory and gives the same result.
    """
    network = detector.network
    steps = network.resize_steps or features.timing(network.motion_rate, duration)[1]
    # Resizing, global attention and a researcher's own parts may reach any distance, so they get it whole.
    is_whole = network.resize_steps or network.global_last_level or any(find_parts(network))
    size = steps if is_whole else CHUNK_STEPS
    chunks = [range(first, first + size) for first in range(0, steps, size)]
    proposals = Proposals.join(
        [_propose_in_chunk(detector, features, duration, video, chunk) for chunk in chunks]
    )
    if not all(np.isfinite(column).all() for column in proposals.columns().values()):
        raise InputError(
            f"The detector's outputs for {name} are not finite. Check that its features have the same scale "
            "as those that it was trained on."
        )
    return proposals


@dataclass(frozen=True)
class Inference:
    """The job that stores one detector's proposals for the test videos."""

    detector: Path
    videos: list[Video]
    store: FeatureStore

    @property
    def ticks(self) -> int:
        return len(self.videos)

    def inputs(self) -> object:
        # The network's settings name a researcher's own parts, so that an edit to their code counts too.
        network = Network(**DETECTOR.metadata(self.detector)["network"])
        features = self.store.fingerprint(self.videos, "video", with_motion=bool(network.motion_rate))
        return file_digest(self.detector), network, features

    def make(self, target: Path, worker: Worker) -> None:
        detector = load_detector(self.detector, self.store.signatures["video"], worker.device)
        proposals = []
        for index, video in enumerate(self.videos):
            features = self.store.stream(video, "video")
            proposals.append(propose(detector, features, video.duration, index, video.name))
            worker.tick()
        Proposals.join(proposals).save(target)
