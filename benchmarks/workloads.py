"""The work that is timed: the paper's zero-shot model on videos as long as THUMOS'14's."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch

from benchmarks import plain
from mgca.config.params import Params
from mgca.config.shipped import SHIPPED_PARAMS
from mgca.decoding.decode import decode
from mgca.decoding.evidence import Evidence
from mgca.features.streams import Stream
from mgca.features.text import ClassTexts, unit
from mgca.io.clock import Clock
from mgca.model.layers import weights_of
from mgca.model.mgca_net import Loss, MGCANet, Projection
from mgca.model.proposals import Proposals
from mgca.segments import Segments
from mgca.training.batches import Sample, collate
from mgca.training.inference import propose
from mgca.training.trainer import Trainer

# In steps: the middle of each eighth of THUMOS'14's videos by length. Training crops to 2304, two to a batch.
TRAINING_BATCHES: list[tuple[int, ...]] = [(234, 1505), (474, 2121), (770, 2304), (988, 1266)]
TEST_LENGTHS = [274, 543, 825, 1062, 1335, 1582, 1882, 4486]
PARAMS = Params.load(SHIPPED_PARAMS, "thumos14")
MODEL = PARAMS.models["main"]["zs"]
CLOCK = Clock.windowed(30, 16, 4)
_INPUTS, _CLIP_WIDTH, _BASE, _NOVEL = 2048, 512, 15, 5


def detector_on(device: str, bf16: bool) -> MGCANet:
    torch.manual_seed(0)
    return MGCANet(MODEL.network.model_copy(update={"bf16": bf16}), _INPUTS, ["a"] * _BASE).to(device)


def random_bounds(steps: int, rng: np.random.Generator) -> np.ndarray:
    """An instance of 4 to 60 steps in every 80, about as in THUMOS'14."""
    starts = np.arange(0, steps - 60, 80.0)
    return np.column_stack([starts, starts + rng.uniform(4, 60, len(starts))])


def random_sample(steps: int, rng: np.random.Generator) -> Sample:
    bounds, features = random_bounds(steps, rng), torch.from_numpy(rng.random((steps, _INPUTS), "f4"))
    return Sample(features, rng.integers(_BASE, size=len(bounds)), bounds)


def training(
    device: str, bf16: bool, tuned: bool, lengths: Sequence[Sequence[int]] = ()
) -> Callable[[], None]:
    """One step on each batch."""
    rng, detector = np.random.default_rng(0), detector_on(device, bf16)
    batches = [[random_sample(steps, rng) for steps in batch] for batch in lengths or TRAINING_BATCHES]
    if tuned:
        batches = [
            [Sample(one.features.to(device), one.labels, one.bounds) for one in batch] for batch in batches
        ]
    loss = Loss(MODEL.supervision, MODEL.network.levels, _BASE)
    net = detector if tuned else plain.PlainNet(detector)
    trainer = (
        plain.PlainTrainer(net, MODEL.schedule)
        if isinstance(net, plain.PlainNet)
        else Trainer(net, MODEL.schedule, 100, net.precision)
    )

    def run() -> None:
        for batch in batches:
            videos, instances = collate(batch, device)
            trainer.step(torch.stack(list(loss(net(videos), instances).values())).sum())

    return run


@dataclass(frozen=True)
class Film:
    video: Stream
    image: Stream
    duration: float

    @classmethod
    def random(cls, steps: int, rng: np.random.Generator) -> "Film":
        duration = CLOCK.span(steps)
        frames = unit(rng.random((round(10 * duration), _CLIP_WIDTH), "f4"))
        return cls(
            Stream(rng.random((steps, _INPUTS), "f4"), CLOCK), Stream(frames, Clock(0.05, 0.1)), duration
        )


def detection(
    device: str, bf16: bool, tuned: bool, lengths: Sequence[int] = ()
) -> Callable[[], list[Segments]]:
    """From features in memory to each video's detections."""
    rng, detector = np.random.default_rng(0), detector_on(device, bf16).frozen()
    films = [Film.random(steps, rng) for steps in lengths or TEST_LENGTHS]
    vectors = unit(rng.random((_NOVEL, _CLIP_WIDTH), "f4"))
    texts = ClassTexts(tuple("abcde"), "random", vectors, vectors, vectors, vectors[:0])
    projection = weights_of(Projection(_CLIP_WIDTH))

    if not tuned:
        net = plain.PlainNet(detector, training=False)
        return lambda: [
            plain.detect(net, f.video, f.image, vectors, projection, PARAMS.decoding) for f in films
        ]

    def together() -> list[Segments]:
        proposals = Proposals.join(
            [propose(detector, film.video, film.duration, index) for index, film in enumerate(films)]
        )
        images, durations = [film.image for film in films], np.array([film.duration for film in films])
        evidence = Evidence(proposals, images, durations, texts, projection, np.arange(0))
        found = decode(evidence, np.arange(_NOVEL), PARAMS.decoding)
        return [found[found.video == index] for index in range(len(films))]

    return together


def scoring_inputs(detections: int = 40_000) -> tuple[Segments, Segments]:
    """786 instances in 51 videos, as in a zero-shot split. Half of the detections lie near an instance."""
    rng = np.random.default_rng(0)
    video, start = rng.integers(51, size=786), rng.uniform(0, 200, 786)
    truth = Segments(video, video % _NOVEL, start, start + rng.uniform(1, 10, 786), np.ones(786))
    near = truth[rng.integers(786, size=detections)]
    length = (near.end - near.start) * rng.uniform(0.5, 1.5, detections)
    start = np.where(rng.random(detections) < 0.5, rng.normal(near.start, 1), rng.uniform(0, 200, detections))
    return truth, Segments(near.video, near.label, start, start + length, rng.random(detections))
