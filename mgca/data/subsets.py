"""Which videos, or stretches of them, are for training, and which for testing."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from itertools import pairwise

from mgca.data.dataset import Dataset, Subset, Video
from mgca.data.entries import Truth
from mgca.data.findings import Findings
from mgca.data.names import ROLES, name_key
from mgca.data.stretches import block_edges, stretches_of


def role_of(subset: str) -> str:
    """One name for the usual spellings of a subset."""
    return ROLES.get(subset.casefold(), subset.casefold())


def stated_subsets(truth: Truth, findings: Findings) -> dict[str, Subset]:
    """The subset of each video that is used. `validation` takes the part that no annotated subset plays.

    It trains in ActionFormer's THUMOS'14, tests in OpenTAD's and in ActivityNet, and is unused beside both.
    """
    roles = {}
    for name, video in truth.videos.items():
        if video.subset in ROLES:
            roles[name] = ROLES[video.subset]
        else:
            given = (
                f"the subset {video.subset!r}" if video.subset else "no subset, though other videos have one"
            )
            findings.errors.append(f"{video.place}: {name} has {given}. Write train or test.")
    annotated = {roles.get(entry.video) for entry in truth.entries}
    parts: dict[str, Subset] = {"train": "train", "test": "test"}
    if "validation" in annotated:
        for part in ("train", "test"):
            if part not in annotated:
                parts["validation"] = parts.pop(part)
                break
    for role in set(roles.values()) - parts.keys():
        first, *others = (name for name in roles if roles[name] == role)
        findings.warnings.append(
            f"{truth.videos[first].place}: the {1 + len(others)} videos of the subset "
            f"{truth.videos[first].subset} are used neither for training nor for testing."
        )
    return {name: parts[role] for name, role in roles.items() if role in parts}


def draw_subsets(labels: Mapping[str, Collection[str]], test_share: float, seed: int) -> dict[str, Subset]:
    """From each video's labels. Videos are grouped by their rarest label, and every group is divided alike.

    A group of two or more has a video in each subset. The order of the videos does not matter.
    """
    videos_with = Counter(label for own in labels.values() for label in set(own))
    groups = defaultdict(list)
    for name in sorted(labels, key=lambda name: hashlib.sha256(f"{seed}/{name}".encode()).digest()):
        groups[min(labels[name], key=lambda label: (videos_with[label], label), default=None)].append(name)
    subsets: dict[str, Subset] = {}
    for names in groups.values():
        tested = min(max(1, round(test_share * len(names))), len(names) - 1)
        subsets |= {name: "test" if place < tested else "train" for place, name in enumerate(names)}
    return subsets


def hold_out(videos: Sequence[Video], share: float, seed: int, stretches: bool = True) -> tuple[Video, ...]:
    """The videos with drawn subsets. With `stretches`, one that holds many instances is drawn in blocks."""
    edges = block_edges(videos) if stretches else [[0, video.duration] for video in videos]
    labels: dict[str, set[str]] = {}
    names: list[list[str]] = []
    for video, own in zip(videos, edges, strict=True):
        names.append(
            [f"{video.name}@{at:.3f}" if (at := video.start + start) else video.name for start in own[:-1]]
        )
        for name, (start, end) in zip(names[-1], pairwise(own), strict=True):
            labels[name] = {name_key(one.label) for one in video.instances if start <= one.start < end}
    subsets = draw_subsets(labels, share, seed)
    if not any(labels[name] for name in labels if subsets[name] == "test"):
        # Each block has a rarest label of its own, so the classes cannot be divided alike.
        subsets = draw_subsets({name: {"any"} if own else () for name, own in labels.items()}, share, seed)
    return tuple(
        stretch
        for video, own, blocks in zip(videos, edges, names, strict=True)
        for stretch in stretches_of(video, own, [subsets[name] for name in blocks])
    )


def with_drawn_test(dataset: Dataset, share: float, seed: int, stretches: bool) -> Dataset:
    """The training videos alone, of which a share become the test videos."""
    return dataset.model_copy(update={"videos": hold_out(dataset.subset("train"), share, seed, stretches)})


def copies_among(dataset: Dataset, same_as: Callable[[Video], Iterable[Video]]) -> dict[str, str]:
    """The name of each test video that copies a training video, with the name of that one.

    `same_as` gives the training videos that show the same. Where both have test stretches, one stays.
    """
    originals: dict[str, str] = {}
    for video in dataset.subset("test"):
        others = (one.name for one in same_as(video) if one.name != video.name and one.name not in originals)
        if original := next(others, None):
            originals[video.name] = original
    return originals


def without_copies(dataset: Dataset, originals: Mapping[str, str], findings: Findings) -> Dataset:
    """A test video that the model was trained on would flatter every result. `originals` are by name."""
    paths = {video.name: video.path for video in dataset.videos}
    findings.warnings += [
        f"{paths[copy]}: this test video is a copy of the training video {paths[original]}, so it is "
        "left out."
        for copy, original in originals.items()
    ]
    return dataset.model_copy(update={"videos": tuple(v for v in dataset.videos if v.name not in originals)})
