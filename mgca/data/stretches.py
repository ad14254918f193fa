"""Cutting long recordings into stretches of time, so that part of one can be held out."""

from collections.abc import Sequence
from itertools import groupby, pairwise

import numpy as np

from mgca.data.dataset import Instance, Subset, Video

_BLOCKS = 10  # A dataset is cut until no block holds much more than one in so many of its instances.
_SHORTEST = 30  # seconds; a block is shorter only if the dataset has no other labelled video
_FEWEST = 3  # blocks in a dataset's only labelled video
_MARGIN = 5  # seconds that are left out between a training and a test stretch


def _cuts(video: Video, blocks: int) -> list[float]:
    """Times that part the instances into about equal numbers, each in the widest pause that is near."""
    start, end = np.array(sorted((one.start, one.end) for one in video.instances)).T
    pause = start[1:] - np.maximum.accumulate(end)[:-1]  # before each instance but the first
    each, cuts = len(start) / blocks, set()
    for block in range(1, blocks):
        first, last = (round(each * (block + side / 4)) - 1 for side in (-1, 1))
        widest = first + int(pause[first : last + 1].argmax())
        cuts.add(float(start[widest + 1] - max(0, pause[widest]) / 2))
    return sorted(cuts - {0})


def block_edges(videos: Sequence[Video]) -> list[list[float]]:
    """For each video, the times from 0 to its end that part it into blocks. Most clips are one block."""
    total, edges = sum(len(video.instances) for video in videos), []
    for video in videos:
        count = len(video.instances)
        blocks = min(round(_BLOCKS * count / max(1, total)), int(video.duration / _SHORTEST))
        blocks = min(max(blocks, _FEWEST if count == total else 1), count)
        edges.append([0, *(_cuts(video, blocks) if blocks > 1 else []), video.duration])
    return edges


def _between(video: Video, start: float, end: float, margin: float) -> Video:
    """An inner edge gives up half of the margin, and then any scrap of an instance that it would leave."""
    if start > 0:
        start += margin / 2
        start = max(
            [start, *(one.end for one in video.instances if one.start < start < one.end < start + margin)]
        )
    if end < video.duration:
        end -= margin / 2
        end = min([end, *(one.start for one in video.instances if end - margin < one.start < end < one.end)])
    inside = [
        Instance(label=one.label, start=max(one.start, start), end=min(one.end, end))
        for one in video.instances
        if one.start < end and start < one.end
    ]
    return video.stretch(start, end, inside)


def stretches_of(video: Video, edges: Sequence[float], subsets: Sequence[Subset]) -> list[Video]:
    """Given the subset of each block. Neighbours of one subset join, and the others get a margin."""
    margin, stretches = min(_MARGIN, float(np.diff(edges).min()) / 5), []
    for subset, run in groupby(zip(subsets, pairwise(edges), strict=True), key=lambda block: block[0]):
        times = [time for _, block in run for time in block]
        stretches.append(_between(video, times[0], times[-1], margin).model_copy(update={"subset": subset}))
    return stretches
