"""Measure `mgca detect` on hours of cached features, made by repeating those of a real video.

Few names are the slow case, because their detections overlap most.
"""

from fractions import Fraction
from pathlib import Path
from tempfile import TemporaryDirectory

import av
import numpy as np

from benchmarks.project import measure
from mgca.config.sources import DEFAULT_MOTION, Encoder
from mgca.detect.cache import FeatureCache
from mgca.features.store import save_features
from mgca.features.vocabulary import DEFAULT_CLIP

_MINUTES = (1, 60, 300, 600)
_ROUNDS = 3


def _write_blank_video(path: Path, minutes: int) -> None:
    blank = np.zeros((16, 16, 3), np.uint8)
    with av.open(str(path), "w") as file:
        stream = file.add_stream("libx264", Fraction(1, 10), width=16, height=16)
        for _ in range(6 * minutes):
            file.mux(stream.encode(av.VideoFrame.from_ndarray(blank, "rgb24")))
        file.mux(stream.encode())


def print_recordings(video: Path, options: list[str]) -> None:
    cache = FeatureCache("auto")
    encoders: list[Encoder] = [DEFAULT_CLIP, DEFAULT_MOTION]
    streams = cache.of_video(video, cache.facts(video, None), encoders)
    print("| minutes | seconds | peak GB | detections |\n|--:|--:|--:|--:|")
    for minutes in _MINUTES:
        with TemporaryDirectory() as folder:
            # The repeated features go into the user's cache as those of a blank video of this length.
            blank, output = Path(folder, "blank.mp4"), Path(folder, "detections.csv")
            _write_blank_video(blank, minutes)
            cached = [cache.file_of(cache.facts(blank, None), encoder) for encoder in encoders]
            for file, stream, encoder in zip(cached, streams, encoders, strict=True):
                steps = np.arange(round(60 * minutes * encoder.fps)) % len(stream.values)
                tiles = stream.frames.swapaxes(0, 1).astype(np.float16)
                save_features(file, tiles[steps], stream.clock, encoder.signature)
            try:
                command = ["mgca", "detect", blank, *options, "-o", output]
                cost = min(measure(command, Path.cwd()) for _ in range(_ROUNDS))
            finally:
                for file in cached:
                    file.unlink()
            count = len(output.read_bytes().splitlines()) - 1
            print(
                f"| {minutes} | {cost.wall_seconds:.1f} | {cost.peak_gigabytes:.2f} | {count} |", flush=True
            )
