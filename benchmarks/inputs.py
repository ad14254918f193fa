"""Seeded inputs for the timed commands: videos, datasets of random features, and predictions."""

import csv
from collections.abc import Iterable, Sequence
from pathlib import Path

import av
import numpy as np

CLASSES = ["archery", "bowling", "diving", "fencing", "juggling", "rowing", "skiing", "surfing"]
_BITS_PER_PIXEL = 0.13  # This gives 8 Mbit/s at 1080p and 30 frames a second.


def write_csv(path: Path, header: str, rows: Iterable[Sequence[object]]) -> None:
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([header.split(","), *rows])


def write_video(path: Path, width: int, height: int, seconds: float, fps: int = 30) -> None:
    """Write a moving test pattern with a camera's grain, in H.264 with B-frames."""
    source = f"testsrc2=s={width}x{height}:r={fps}:d={seconds},noise=alls=8:allf=t,format=yuv420p"
    with av.open(source, format="lavfi") as pattern, av.open(str(path), "w") as file:
        stream = file.add_stream("libx264", fps, {"preset": "veryfast"}, width=width, height=height)
        stream.bit_rate = round(width * height * fps * _BITS_PER_PIXEL)
        for frame in pattern.decode(video=0):
            frame.pict_type = av.video.frame.PictureType.NONE  # Otherwise every frame is a key frame.
            file.mux(stream.encode(frame))
        file.mux(stream.encode())


def write_dataset(
    folder: Path, lengths: dict[str, list[int]], widths: dict[str, int], fps: float, spacing: int
) -> None:
    """Write a video of each length (in steps) for each subset, with one instance in every `spacing` steps.

    Each video gets a file of random features in each of the subfolders that `widths` names.
    """
    rng = np.random.default_rng(0)
    rows: list[Sequence[object]] = []
    for subset in lengths:
        for number, steps in enumerate(lengths[subset]):
            video = f"{subset}{number}"
            for kind, width in widths.items():
                (folder / kind).mkdir(parents=True, exist_ok=True)
                np.save(folder / kind / f"{video}.npy", rng.random((steps, width), np.float32) - 0.5)
            for start in range(0, steps - spacing, spacing):
                label = CLASSES[len(rows) % len(CLASSES)]
                end = start + spacing * rng.uniform(0.1, 0.75)
                rows.append([video, subset, label, start / fps, end / fps])
    write_csv(folder / "annotations.csv", "video,subset,label,start,end", rows)


def write_predictions(truth_file: Path, predictions_file: Path, videos: int) -> None:
    """Write two true instances for each video, and five predictions near each instance."""
    rng = np.random.default_rng(0)
    truth, predictions = [], []
    for video in range(videos):
        for start in rng.uniform(10, 200, 2):
            label = CLASSES[video % len(CLASSES)]
            truth.append([video, label, start, start + 10])
            for shift in rng.uniform(-6, 6, 5):
                predictions.append([video, label, start + shift, start + shift + 10, rng.random()])
    write_csv(truth_file, "video,label,start,end", truth)
    write_csv(predictions_file, "video,label,start,end,score", predictions)
