"""Divide videos into a training and a test subset, as the annotations state or by a seeded draw.

For a draw, a long recording is first divided into blocks of time, which are drawn like videos. Neighbouring
blocks of one subset then join into a stretch.
"""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from itertools import groupby, pairwise

import numpy as np

from mgca.data.class_names import name_key
from mgca.data.dataset import Dataset, Instance, Subset, Video
from mgca.data.findings import Findings
from mgca.data.ground_truth import SUBSET_NAMES, Truth

_LARGE_SHARE = 0.15  # A video is divided if it has this share of all instances, or most of one class's.
_MIN_CLASS_SIZE = 6  # A class with fewer instances does not affect how videos are divided.
_BLOCKS, _BLOCKS_PER_CLASS = 10, 7  # A block has about a tenth of all instances, and a seventh of a class's.
_MIN_VIDEO_SECONDS = 60  # A shorter video is divided only if no other video is labelled.
_MIN_BLOCK_SECONDS = 20
_MARGIN_SECONDS = 5  # This much is left out between a training stretch and a test stretch.


def stated_subsets(truth: Truth, findings: Findings) -> dict[str, Subset]:
    """Map each video that is used to its subset. `validation` replaces a subset that has no annotations.

    So it is the training set of ActionFormer's THUMOS'14, and the test set of OpenTAD's and of ActivityNet.
    """
    stated = {}
    for name, video in truth.videos.items():
        if video.subset in SUBSET_NAMES:
            stated[name] = SUBSET_NAMES[video.subset]
        else:
            problem = f"the subset {video.subset!r}" if video.subset else "no subset, unlike other videos"
            findings.errors.append(f"{video.place}: {name} has {problem}. Write train or test.")
    annotated = {stated.get(entry.video) for entry in truth.entries}
    used_as: dict[str, Subset] = {"train": "train", "test": "test"}
    if "validation" in annotated and "train" not in annotated:
        used_as = {"validation": "train", "test": "test"}
    elif "validation" in annotated and "test" not in annotated:
        used_as = {"train": "train", "validation": "test"}
    for subset in set(stated.values()) - used_as.keys():
        unused = [truth.videos[name] for name in stated if stated[name] == subset]
        findings.warnings.append(
            f"{unused[0].place}: the {len(unused)} videos of the subset {unused[0].subset} are used neither "
            "for training nor for testing."
        )
    return {name: used_as[subset] for name, subset in stated.items() if subset in used_as}


def draw_subsets(labels: Mapping[str, Collection[str]], test_share: float, seed: int) -> dict[str, Subset]:
    """Draw a subset for each video, given its labels. The draw is stratified by each video's rarest label.

    A stratum of two or more videos has one in each subset. The order of the videos does not matter.
    """
    counts = Counter(label for video_labels in labels.values() for label in set(video_labels))
    strata = defaultdict(list)
    for name in sorted(labels, key=lambda name: hashlib.sha256(f"{seed}/{name}".encode()).digest()):
        rarest = min(labels[name], key=lambda label: (counts[label], label), default=None)
        strata[rarest].append(name)
    subsets: dict[str, Subset] = {}
    for names in strata.values():
        test_count = min(max(1, round(test_share * len(names))), len(names) - 1)
        subsets |= {name: "test" if index < test_count else "train" for index, name in enumerate(names)}
    return subsets


def _block_starts(instances: Sequence[Instance], class_sizes: Counter[str]) -> list[int]:
    """Return the index of the first instance in each block. A new block starts when the last one is full."""
    starts, in_block, capacity = [0], Counter[str](), class_sizes.total() / _BLOCKS
    min_seconds = min(_MIN_BLOCK_SECONDS, (instances[-1].start - instances[0].start) / 4)
    for index, instance in enumerate(instances):
        size = class_sizes[instance.label]
        class_capacity = size / _BLOCKS_PER_CLASS if size >= _MIN_CLASS_SIZE else size
        is_full = in_block[instance.label] >= class_capacity or index - starts[-1] >= capacity
        if is_full and instance.start - instances[starts[-1]].start > min_seconds:
            starts.append(index)
            in_block.clear()
        in_block[instance.label] += 1
    return starts


def _block_edges(video: Video, class_sizes: Counter[str]) -> list[float]:
    """Return the times, from 0 to the end, that divide a video into blocks. Most videos are one block."""
    counts, total = Counter(instance.label for instance in video.instances), class_sizes.total()
    dominates_a_class = any(_MIN_CLASS_SIZE <= class_sizes[label] < 2 * counts[label] for label in counts)
    is_large = counts.total() >= _LARGE_SHARE * total or dominates_a_class
    is_long = video.duration >= _MIN_VIDEO_SECONDS or counts.total() == total
    if not (counts and is_large and is_long):
        return [0, video.duration]

    instances = sorted(video.instances, key=lambda instance: instance.start)
    starts, ends = np.array([(instance.start, instance.end) for instance in instances]).T
    pauses = np.append(0, starts[1:] - np.maximum.accumulate(ends)[:-1])  # before each instance
    indices, edges = [*_block_starts(instances, class_sizes), len(instances)], {0.0}
    for before, index, after in zip(indices, indices[1:], indices[2:], strict=False):
        # Move the edge to the middle of the widest pause nearby.
        nearby = range(index - (index - before) // 4, index + (after - index) // 4 + 1)
        widest = max(nearby, key=lambda i: (round(pauses[i], 3), -abs(i - index)))
        edges.add(float(starts[widest] - max(0, pauses[widest]) / 2))
    return [*sorted(edges), video.duration]


def _cut_stretch(video: Video, start: float, end: float, margin: float) -> Video:
    """Cut out a stretch, less half the margin at each inner edge. Omit instances that barely enter it."""
    instances = video.instances
    if start > 0:
        start += margin / 2
        start = max((i.end for i in instances if i.start < start < i.end < start + margin), default=start)
    if end < video.duration:
        end -= margin / 2
        end = min((i.start for i in instances if end - margin < i.start < end < i.end), default=end)
    inside = [
        Instance(label=instance.label, start=max(instance.start, start), end=min(instance.end, end))
        for instance in instances
        if instance.start < end and start < instance.end
    ]
    return video.stretch(start, end, inside)


def _block_name(video: Video, start: float) -> str:
    return f"{video.name}@{video.start + start:.3f}" if video.start + start else video.name


def hold_out(videos: Sequence[Video], share: float, seed: int, stretches: bool = True) -> tuple[Video, ...]:
    """Draw `share` of the videos for testing. With `stretches`, long recordings are drawn in blocks."""
    class_sizes = Counter(instance.label for video in videos for instance in video.instances)
    edges = [_block_edges(video, class_sizes) if stretches else [0, video.duration] for video in videos]
    labels: dict[str, set[str]] = {}
    for video, times in zip(videos, edges, strict=True):
        for start, end in pairwise(times):
            inside = (instance for instance in video.instances if start <= instance.start < end)
            labels[_block_name(video, start)] = {name_key(instance.label) for instance in inside}
    subsets = draw_subsets(labels, share, seed)
    if not any(labels[name] for name in labels if subsets[name] == "test"):
        # Every block has a different rarest label, so draw again without regard to classes.
        subsets = draw_subsets({name: {"any"} if labels[name] else () for name in labels}, share, seed)

    drawn = []
    for video, times in zip(videos, edges, strict=True):
        margin = min(_MARGIN_SECONDS, float(np.diff(times).min()) / 5)
        block_subsets = {block: subsets[_block_name(video, block[0])] for block in pairwise(times)}
        for subset, group in groupby(block_subsets, block_subsets.get):
            blocks = list(group)
            stretch = _cut_stretch(video, blocks[0][0], blocks[-1][1], margin)
            drawn.append(stretch.model_copy(update={"subset": subset}))
    return tuple(drawn)


def with_drawn_test(dataset: Dataset, share: float, seed: int, stretches: bool) -> Dataset:
    """Replace the test videos by a share of the training videos."""
    return dataset.model_copy(update={"videos": hold_out(dataset.subset("train"), share, seed, stretches)})
