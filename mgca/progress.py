"""Progress bars with the time left."""

import sys

from tqdm import tqdm


class _Bar(tqdm):
    monitor_interval = 0  # a process with tqdm's thread in it could not fork its workers


def progress_bar(title: str, total: int, unit: str) -> tqdm:
    """A bar that redraws smoothly on a terminal, and seldom enough elsewhere to keep a log readable."""
    interval = 0.2 if sys.stderr.isatty() else 15
    return _Bar(
        desc=title,
        total=total,
        unit=unit,
        unit_scale=unit == "B",
        mininterval=interval,
        miniters=1,
        smoothing=0,
    )
