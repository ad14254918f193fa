"""Cutting long recordings into stretches of time, so that part of one can be held out."""

from collections import Counter
from collections.abc import Sequence
from itertools import groupby, pairwise

import numpy as np

from mgca.data.dataset import Instance, Subset, Video

_LARGE = 0.15  # A video is cut if it holds this share of all instances, or most of those of a class.
_FEWEST_OF_A_CLASS = 6  # instances; no video is cut for the sake of a rarer class
_BLOCKS, _BLOCKS_A_CLASS = 10, 7  # A block holds about a tenth of all instances, and a seventh of a class.
_SHORTEST_VIDEO = 60  # seconds; a shorter one is cut only if the dataset has no other labelled video
_SHORTEST_BLOCK = 20  # seconds, or a quarter of the labelled time if that is less
_MARGIN = 5  # seconds that are left out between a training and a test stretch


def _full_at(instances: Sequence[Instance], counts: Counter[str]) -> list[int]:
    """The place of each instance before which a block is full. `counts` are those of the whole dataset."""
    places, held, most = [0], Counter[str](), counts.total() / _BLOCKS
    shortest = min(_SHORTEST_BLOCK, (instances[-1].start - instances[0].start) / 4)
    for place, one in enumerate(instances):
        room = counts[one.label] / (_BLOCKS_A_CLASS if counts[one.label] >= _FEWEST_OF_A_CLASS else 1)
        is_full = held[one.label] >= room or place - places[-1] >= most
        if is_full and one.start - instances[places[-1]].start > shortest:
            places.append(place)
            held.clear()
        held[one.label] += 1
    return places[1:]


def _cuts(video: Video, counts: Counter[str]) -> list[float]:
    """The times between the video's blocks. Each lies in the widest pause near where a block is full."""
    instances = sorted(video.instances, key=lambda one: one.start)
    start, end = np.array([(one.start, one.end) for one in instances]).T
    pause = np.append(0, start[1:] - np.maximum.accumulate(end)[:-1])  # before each instance
    places, cuts = [0, *_full_at(instances, counts), len(instances)], set()
    for before, place, after in zip(places, places[1:], places[2:], strict=False):
        near = range(place - (place - before) // 4, place + (after - place) // 4 + 1)
        widest = max(near, key=lambda at: (round(pause[at], 3), -abs(at - place)))
        cuts.add(float(start[widest] - max(0, pause[widest]) / 2))
    return sorted(cuts - {0})


def block_edges(videos: Sequence[Video]) -> list[list[float]]:
    """For each video, the times from 0 to its end that part it into blocks. Most clips are one block."""
    counts, edges = Counter(one.label for video in videos for one in video.instances), []
    total = counts.total()
    for video in videos:
        own, cuts = Counter(one.label for one in video.instances), []
        is_large = own.total() >= _LARGE * total or any(
            _FEWEST_OF_A_CLASS <= counts[label] < 2 * count for label, count in own.items()
        )
        if own and is_large and (own.total() == total or video.duration >= _SHORTEST_VIDEO):
            cuts = _cuts(video, counts)
        edges.append([0, *cuts, video.duration])
    return edges


def _between(video: Video, start: float, end: float, margin: float) -> Video:
    """The stretch between two cuts, less half of the margin at each.

    If an instance reaches only a little into it, the stretch ends before that instance.
    """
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
