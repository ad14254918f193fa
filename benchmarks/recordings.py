"""Time and peak memory of `mgca detect` on hours of cached features. Linux only.

    python -m benchmarks.recordings VIDEO --classes falling walking [--model FILE] [--examples DIR]

The video's own features are repeated to each length. Give a real video and few names, which is the slow case.
"""

import subprocess
import sys
import time
from argparse import ArgumentParser
from fractions import Fraction
from pathlib import Path
from tempfile import TemporaryDirectory

import av
import numpy as np

from mgca.detect.cache import FeatureCache
from mgca.features.encoding import VideoTask
from mgca.features.store import save_features
from mgca.features.streams import Stream
from mgca.features.vocabulary import PLAIN_CLIP

_MINUTES = (1, 60, 300, 600)
_ROUNDS = 3


def _stand_in(path: Path, minutes: int, features: Stream, cache: FeatureCache) -> Path:
    """A blank video of that length. Returns the file in which the cache now has `features` for it."""
    with av.open(str(path), "w") as file:
        stream = file.add_stream("libx264", Fraction(1, 10), width=16, height=16)
        for _ in range(6 * minutes):
            file.mux(stream.encode(av.VideoFrame.from_ndarray(np.zeros((16, 16, 3), np.uint8), "rgb24")))
        file.mux(stream.encode())
    facts = cache.facts(path, None)
    steps = np.arange(VideoTask(path, facts["duration"], {}).steps(PLAIN_CLIP)) % len(features.values)
    tiles = features.frames.swapaxes(0, 1).astype(np.float16)[steps]
    save_features(stored := cache.file_of(facts, PLAIN_CLIP), tiles, features.clock, PLAIN_CLIP.signature)
    return stored


def _measure(*arguments: object) -> tuple[float, float]:
    """The seconds and the peak gigabytes of one command. Its own process reports the peak as it ends."""
    program = "from mgca.cli.main import main; main(); print(open('/proc/self/status').read())"
    started = time.perf_counter()
    done = subprocess.run(
        [sys.executable, "-c", program, *map(str, arguments)], capture_output=True, text=True
    )
    if done.returncode:
        sys.exit(done.stderr)
    return time.perf_counter() - started, int(done.stdout.rpartition("VmHWM:")[2].split()[0]) * 1024 / 1e9


def main() -> None:
    parser = ArgumentParser(usage=__doc__)
    parser.add_argument("video", type=Path)
    video, options = (known := parser.parse_known_args())[0].video, known[1]
    cache = FeatureCache("auto")
    [features] = cache.of_video(video, cache.facts(video, None), [PLAIN_CLIP])
    print("| minutes | seconds | peak GB | detections |\n|--:|--:|--:|--:|")
    for minutes in _MINUTES:
        with TemporaryDirectory() as folder:
            stored = _stand_in(long := Path(folder, "long.mp4"), minutes, features, cache)
            try:
                output = Path(folder, "found.csv")
                seconds, memory = min(
                    _measure("detect", long, *options, "-o", output) for _ in range(_ROUNDS)
                )
                count = len(output.read_bytes().splitlines()) - 1
                print(f"| {minutes} | {seconds:.1f} | {memory:.2f} | {count} |", flush=True)
            finally:
                stored.unlink()


if __name__ == "__main__":
    main()
