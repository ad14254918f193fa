"""A folder of numbered pictures, as the frames of a video."""

import re
from collections import defaultdict
from collections.abc import Iterable
from itertools import pairwise
from pathlib import Path

from mgca.errors import InputError

PICTURE_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp", ".ppm", ".pgm")
_NUMBER = re.compile(r"[0-9]+")
_FLOW = re.compile(r"(flow_)?[xy]_#\.")  # optical flow, which MMAction2 keeps beside the frames


def numbered_series(names: Iterable[str]) -> list[list[str]]:
    """Each run of pictures whose names differ only in their numbers, but no few strays beside a long one."""
    series = defaultdict(list)
    for name in names:
        pattern = _NUMBER.sub("#", name.lower())
        if pattern.endswith(PICTURE_SUFFIXES) and not (name.startswith(".") or _FLOW.match(pattern)):
            series[pattern.rpartition(".")[0]].append(name)
    least = max([2, *(len(own) / 2 for own in series.values())])
    return [own for pattern, own in sorted(series.items()) if "#" in pattern and len(own) >= least]


def numbered_frames(folder: Path) -> list[str]:
    """The frames' names, in the order of their numbers. A missing frame would move every later time."""
    if not (series := numbered_series(path.name for path in folder.iterdir())):
        raise InputError(f"{folder} is a folder with no video and no numbered frames. Check the path.")
    if len(series) > 1:
        kinds = " and ".join(min(own) for own in series[:2])
        raise InputError(f"{folder} holds several series of frames, such as {kinds}. Give each a folder.")
    numbers, names = zip(
        *sorted((list(map(int, _NUMBER.findall(one))), one) for one in series[0]), strict=True
    )
    columns = [[b - a for a, b in pairwise(column)] for column in zip(*numbers, strict=True)]
    if any(min(steps) == max(steps) > 0 for steps in columns):
        return list(names)
    steps = max(columns, key=lambda steps: sum(map(bool, steps)))
    odd = steps.index(0) if 0 in steps else steps.index(max(steps, key=abs))
    raise InputError(
        f"{folder} has frames that are not evenly numbered: {names[odd + 1]} follows {names[odd]}. "
        "Restore what is missing, or number them anew."
    )
