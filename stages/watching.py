"""Making `locate` run every time, but only for a dataset with linked subfolders.

DVC sees no change behind such a link, and `always_changed` would hold for every dataset. So `locate` depends
on stages/watch. A hard link there to dvc.lock, which changes whenever a stage has run, keeps it out of date.
"""

from pathlib import Path

from mgca.data.links import linked_subfolders
from mgca.files import write_text

_LOCK, _LINK = Path("dvc.lock"), Path("stages/watch/lock")


def watch_links(dataset: Path) -> list[Path]:
    """Returns the linked subfolders."""
    _LINK.unlink(missing_ok=True)
    if links := linked_subfolders(dataset):
        if not _LOCK.exists():
            write_text(_LOCK, "schema: '2.0'\n")
        _LINK.hardlink_to(_LOCK)
    return links
