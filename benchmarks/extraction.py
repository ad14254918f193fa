"""CLIP from video files, as the stage `features` runs it."""

import tempfile
from functools import partial
from pathlib import Path

from benchmarks.footage import write_video
from benchmarks.timing import race
from benchmarks.workloads import PARAMS
from mgca.allowance import usable_cores
from mgca.config.sources import Encoder
from mgca.features.encoding import VideoEncoder, VideoTask, encode_videos, load_encoder

_SIZES = {"320 × 180": (320, 180), "1080p": (1920, 1080)}  # THUMOS'14's, and a camera's


def frames_a_second(device: str) -> dict[str, float]:
    """In one process, at the paper's settings, with a video for each core."""
    settings, seconds = PARAMS.features.clip, 2 if device == "cpu" else 10
    networks: dict[Encoder, VideoEncoder] = {settings: load_encoder(settings, device)}
    videos = usable_cores()
    with tempfile.TemporaryDirectory() as folder:
        tasks = {
            f"from {name} video": [
                VideoTask(
                    write_video(Path(folder, f"{size[0]}.mp4"), *size, seconds), seconds, {settings: Path()}
                )
            ]
            * videos
            for name, size in _SIZES.items()
        }
        times = race({name: partial(_encode, own, networks) for name, own in tasks.items()})
    return {name: videos * seconds * settings.fps / time for name, time in times.items()}


def _encode(tasks: list[VideoTask], networks: dict[Encoder, VideoEncoder]) -> None:
    list(encode_videos(tasks, networks))
