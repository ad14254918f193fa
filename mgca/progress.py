"""Progress bars that show the time left."""

import sys

from tqdm import tqdm


class _Bar(tqdm):
    monitor_interval = 0  # tqdm's monitor thread could hold a lock while a worker is forked.


def progress_bar(title: str, total: int, unit: str) -> tqdm:
    """Return a bar that redraws often on a terminal, and seldom in a log."""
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
