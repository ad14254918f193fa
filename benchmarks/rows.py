"""The work that is timed. Each row prepares a project and returns the command to time.

The rows use only commands and settings that users know, so they also run on earlier commits.
"""

import shutil
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from typing import Any

from benchmarks.inputs import CLASSES, write_dataset, write_predictions, write_video
from benchmarks.project import Command, Project

# These lengths, in steps, are the middle of each eighth of THUMOS'14's videos. Training crops to 2304.
_THUMOS_TRAIN_STEPS = [234, 474, 770, 988, 1266, 1505, 2121, 2304]
_THUMOS_TEST_STEPS = [274, 543, 825, 1062, 1335, 1582, 1882, 4486]
_CLIP = {"model": "ViT-B-32-quickgelu", "pretrained": "openai"}


@dataclass(frozen=True)
class Trial:
    """One run of one row in one project."""

    project: Project
    inputs: Path  # a folder that all trials of the row share
    number: int  # counts the rounds, and is the same for both projects
    scale: float

    def scaled(self, amount: int) -> int:
        return max(1, round(amount * self.scale))


def _detect(trial: Trial, video: Path, names: list[str]) -> Command:
    return ["mgca", "detect", video, "--device", trial.project.device, "--classes", *names]


def detect_in_new_video(trial: Trial, width: int, height: int, seconds: int) -> Command:
    """Detect in a video and with names that are not in the cache, once CLIP is downloaded and converted."""
    warm_up, original, video = (trial.inputs / f"{name}.mp4" for name in ("warm_up", "original", "new"))
    if not original.exists():
        write_video(warm_up, 224, 224, 1)
        write_video(original, width, height, trial.scaled(seconds))
    trial.project.run(*_detect(trial, warm_up, ["waiting"]))
    # An MP4 box of padding gives the same pictures a new digest.
    video.write_bytes(original.read_bytes() + b"\0\0\0\x10free" + trial.number.to_bytes(8))
    return _detect(trial, video, [f"doing {trial.number} jumps on {width}", f"lap {trial.number} of {width}"])


def detect_in_cached_recording(trial: Trial) -> Command:
    video = trial.inputs / "recording.mp4"
    if not video.exists():
        write_video(video, 128, 128, trial.scaled(3600), fps=4)
    command = _detect(trial, video, CLASSES)
    trial.project.run(*command)
    return command


def _use_random_dataset(trial: Trial, block: str, fps: float, **sections: dict[str, Any]) -> None:
    """Start afresh on one split of data/custom, with the settings of a dataset's block and `sections`."""
    clock = {"clock": "fixed", "fps": fps}
    features = {
        "image": "files",
        "video": "files",
        "clip": _CLIP,
        "image_files": {"path": "image", "encoder": "/".join(_CLIP.values()), **clock},
        "video_files": {"path": "video", "encoder": "random", **clock},
    }
    datasets = trial.project.params["datasets"]
    settings = datasets[block] | {"benchmark": None, "layout": {}, "features": features}
    for section, changes in sections.items():
        settings[section] = settings[section] | changes
    trial.project.write_params(
        dataset="custom", datasets=datasets | {"custom": settings}, splits=[0], ratios=[75]
    )
    trial.project.forget_results()
    shutil.rmtree(trial.project.folder / "data/custom", ignore_errors=True)


def _use_thumos_size(trial: Trial, train_videos: int, test_videos: int, epochs: int, bf16: bool) -> None:
    network, supervision = {"levels": 6, "bf16": bf16}, {"crop_steps": 2304}
    _use_random_dataset(
        trial, "thumos14", 7.5, network=network, schedule={"epochs": epochs}, supervision=supervision
    )
    lengths = {
        "train": list(islice(cycle(_THUMOS_TRAIN_STEPS), train_videos)),
        "test": list(islice(cycle(_THUMOS_TEST_STEPS), test_videos)),
    }
    write_dataset(
        trial.project.folder / "data/custom", lengths, {"video": 2048, "image": 512}, 7.5, spacing=80
    )


def _run_up_to(trial: Trial, stage: str, earlier: list[str]) -> Command:
    """Run the `earlier` stages, and return the command that runs `stage` alone."""
    trial.project.run("dvc", "repro", *earlier)
    return ["dvc", "repro", "--single-item", stage]


def train_at_paper_size(trial: Trial, bf16: bool, epochs: int) -> Command:
    _use_thumos_size(trial, train_videos=16, test_videos=2, epochs=trial.scaled(epochs), bf16=bf16)
    return _run_up_to(trial, "train@main", ["features", "splits"])


def train_at_custom_size(trial: Trial) -> Command:
    schedule = {"epochs": trial.scaled(40)}
    _use_random_dataset(
        trial, "custom", 4, network={"levels": 4}, schedule=schedule, supervision={"crop_steps": 128}
    )
    lengths = {"train": list(range(120, 360, 2)), "test": [240, 240]}
    write_dataset(trial.project.folder / "data/custom", lengths, {"video": 512, "image": 512}, 4, spacing=20)
    return _run_up_to(trial, "train@main", ["features", "splits"])


def after_training(trial: Trial, stage: str, earlier: list[str]) -> Command:
    """Time a later stage at the paper's size, on detectors that were trained for two steps."""
    _use_thumos_size(trial, train_videos=4, test_videos=1 + trial.scaled(63), epochs=1, bf16=True)
    return _run_up_to(trial, stage, earlier)


def score(trial: Trial) -> Command:
    truth, predictions = trial.inputs / "truth.csv", trial.inputs / "predictions.csv"
    write_predictions(truth, predictions, videos=trial.scaled(9100))
    return ["mgca", "score", truth, predictions]


def demo(trial: Trial) -> Command:
    trial.project.write_params(dataset="demo", splits=list(range(trial.scaled(10))))
    trial.project.forget_results()
    return ["dvc", "repro"]


def experiment(trial: Trial) -> Command:
    """Change one threshold of the demo. An untimed experiment comes first, and does whatever is missing."""
    trial.project.write_params(dataset="demo", splits=list(range(trial.scaled(10))))
    trial.project.run("dvc", "exp", "run", "-S", "lambda_base=0.55")
    return ["dvc", "exp", "run", "-S", f"lambda_base={0.6 + trial.number / 1000:g}"]


ROWS: dict[str, Callable[[Trial], Command]] = {
    "features": partial(detect_in_new_video, width=1280, height=720, seconds=60),
    "clip": partial(detect_in_new_video, width=640, height=360, seconds=6),
    "recording": detect_in_cached_recording,
    "train-bf16": partial(train_at_paper_size, bf16=True, epochs=6),
    "train-fp32": partial(train_at_paper_size, bf16=False, epochs=4),
    "train-custom": train_at_custom_size,
    "infer": partial(after_training, stage="infer@main", earlier=["train@main"]),
    "evaluate": partial(after_training, stage="evaluate", earlier=["infer@main", "project@main", "probe"]),
    "score": score,
    "demo": demo,
    "experiment": experiment,
}
