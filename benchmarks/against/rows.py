"""The work that is timed. Each row makes its inputs once, and then gives a checkout's seconds."""

import csv
import shutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import count
from pathlib import Path

import numpy as np
import yaml

from benchmarks.against.checkout import Checkout
from benchmarks.footage import write_video

_FPS = 4  # frames that are encoded each second, by default
_CLASSES = ["archery", "bowling", "diving", "fencing", "juggling", "rowing", "skiing", "surfing"]
_new = count()


@dataclass(frozen=True)
class Row:
    title: str
    seconds: Callable[[Checkout], float]
    aim: float | None = None
    amount: float | None = None  # if given, the row shows this over the seconds
    rounds: int = 3


def encoder(folder: Path) -> Iterator[Row]:
    """A square frame is the central crop, and one tile, in every release."""
    first = write_video(folder / "first.mp4", 240, 240, 4)
    for side, seconds in ((240, 30), (720, 120)):
        video = write_video(folder / f"{side}.mp4", side, side, seconds)
        for lacking, aim in (("", 2), ("bf16", 2.4), ("bf16 or VNNI", 2.4)):
            title = f"frames a second from {seconds} s of {side}p" + f", without {lacking}" * bool(lacking)
            yield Row(title, partial(_inside, ("encoding", first, video, lacking)), aim, seconds * _FPS, 2)


def text(folder: Path) -> Iterator[Row]:
    video = write_video(folder / "first.mp4", 240, 240, 1)
    for names in (20, 200):
        title = f"sentences a second, for {names} names"
        yield Row(title, partial(_inside, ("naming", video, names)), 8, 1, 2)


def _inside(arguments: tuple[object, ...], checkout: Checkout) -> float:
    return checkout.inside(*arguments)


def _detect(video: Path, checkout: Checkout) -> float:
    """Neither the video nor the names are in the cache. The first round fills it with what is fixed."""
    number = next(_new)
    copy = video.with_stem("new")
    copy.write_bytes(video.read_bytes() + b"\0\0\0\x10free" + number.to_bytes(8))
    return checkout.seconds("mgca", "detect", copy, "--classes", f"doing {number} jumps", f"lap {number}")


def detect(folder: Path) -> Iterator[Row]:
    short, long = (
        write_video(folder / "short.mp4", 640, 360, 6),
        write_video(folder / "long.mp4", 1920, 1080, 30),
    )
    yield Row("`mgca detect`, a new 6 s clip", partial(_detect, short), 3, rounds=5)
    yield Row("`import open_clip`", lambda checkout: checkout.seconds("python", "-c", "import open_clip"))
    yield Row("`mgca detect`, 30 s of 1080p", partial(_detect, long), 2.5)


def write_features(folder: Path, videos: int, seconds: int) -> Path:
    """A dataset of random features at `custom`'s width and rate, with an instance in every five seconds."""
    rng = np.random.default_rng(0)
    (folder / "features").mkdir(parents=True)
    with (folder / "annotations.csv").open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["video", "subset", "label", "start", "end"])
        for video in range(videos * 5 // 4):
            length, subset = round(seconds * rng.uniform(0.6, 1.4)), "train" if video < videos else "test"
            np.save(
                folder / "features" / f"{video}.npy", rng.normal(0, 0.04, (length * _FPS, 512)).astype("f4")
            )
            for start in range(0, length - 4, 5):
                writer.writerow([video, subset, rng.choice(_CLASSES), start, start + rng.uniform(1, 4)])
    return folder


def _train(data: Path, checkout: Checkout) -> float:
    """The stage alone, after DVC has run those before it."""
    datasets = yaml.safe_load(checkout.run("git", "show", "HEAD:params.yaml"))["datasets"]
    files = {"path": "features", "encoder": "ViT-B-32-quickgelu/openai", "clock": "fixed", "fps": _FPS}
    datasets["custom"]["features"] |= {
        "image": "files",
        "video": "files",
        "image_files": files,
        "video_files": files,
    }
    checkout.reset(dataset="custom", datasets=datasets, splits=[0], ratios=[75, 50])
    shutil.rmtree(checkout.folder / "data/custom", ignore_errors=True)
    shutil.copytree(data, checkout.folder / "data/custom")
    checkout.run("dvc", "repro", "features", "splits")
    return checkout.seconds("python", "-m", "stages.train", "main")


def training(folder: Path) -> Iterator[Row]:
    for videos, seconds in ((80, 10), (120, 60)):
        data = write_features(folder / str(videos), videos, seconds)
        yield Row(
            f"four trainings of `custom`, {videos} videos of {seconds} s", partial(_train, data), 2, rounds=1
        )


def _demo(checkout: Checkout) -> float:
    checkout.reset()
    return checkout.seconds("dvc", "repro")


def demo(folder: Path) -> Iterator[Row]:
    yield Row("the demo, from a fresh clone", _demo, 3, rounds=1)


def step(folder: Path) -> Iterator[Row]:
    title = "a paper-size step in bf16, times the plain baseline's speed"
    yield Row(title, partial(_inside, ("step_over_plain",)), amount=1, rounds=1)


GROUPS = {group.__name__: group for group in (encoder, text, detect, training, demo, step)}
