"""List the frames of a video that is stored as a folder of numbered pictures."""

import re
from collections import defaultdict
from collections.abc import Iterable
from itertools import pairwise
from pathlib import Path

from mgca.errors import InputError

PICTURE_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp", ".ppm", ".pgm")
_NUMBER = re.compile(r"[0-9]+")
_OPTICAL_FLOW = re.compile(r"(flow_)?[xy]_#\.")  # MMAction2 keeps these pictures beside the frames.


def numbered_series(names: Iterable[str]) -> list[list[str]]:
    """Group the pictures whose names differ only in their numbers.

    A group is ignored if it has only one picture, or is less than half as long as the longest.
    """
    groups = defaultdict(list)
    for name in names:
        pattern = _NUMBER.sub("#", name.lower())
        if pattern.endswith(PICTURE_SUFFIXES) and not (name.startswith(".") or _OPTICAL_FLOW.match(pattern)):
            groups[pattern.rpartition(".")[0]].append(name)
    min_length = max([2, *(len(group) / 2 for group in groups.values())])
    return [group for pattern, group in sorted(groups.items()) if "#" in pattern and len(group) >= min_length]


def numbered_frames(folder: Path) -> list[str]:
    """Return the frames' file names in order. Refuse a gap, which would shift every later frame's time."""
    series = numbered_series(path.name for path in folder.iterdir())
    if not series:
        raise InputError(f"{folder} is a folder with no video and no numbered frames. Check the path.")
    if len(series) > 1:
        examples = f"{min(series[0])} and {min(series[1])}"
        raise InputError(f"{folder} holds several series of frames, such as {examples}. Give each a folder.")
    numbers = {name: list(map(int, _NUMBER.findall(name))) for name in sorted(series[0])}
    names = sorted(numbers, key=lambda name: numbers[name])
    # A name may hold several numbers, as in take2_0017.jpg. One of them must rise in equal steps.
    columns = zip(*(numbers[name] for name in names), strict=True)
    column_steps = [[b - a for a, b in pairwise(column)] for column in columns]
    if any(min(steps) == max(steps) > 0 for steps in column_steps):
        return names
    steps = min(column_steps, key=lambda steps: steps.count(0))
    gap = steps.index(0) if 0 in steps else steps.index(max(steps, key=abs))
    raise InputError(
        f"{folder} has frames that are not evenly numbered: {names[gap + 1]} follows {names[gap]}. "
        "Restore the missing frames, or renumber them."
    )
