"""Making `locate` run every time, but only for a dataset with linked subfolders.

DVC sees no change behind such a link, and `always_changed` would hold for every dataset. So `locate` depends
on stages/watch. A hard link there to dvc.lock, which changes whenever a stage has run, keeps it out of date.
"""

from pathlib import Path
from uuid import uuid4

from mgca.data.links import linked_subfolders
from mgca.files import write_text

_LOCK, _WATCH = Path("dvc.lock"), Path("stages/watch")


def watch_links(dataset: Path) -> list[Path]:
    """Returns the linked subfolders."""
    for earlier in _WATCH.glob("*.lock"):
        earlier.unlink()
    if links := linked_subfolders(dataset):
        if not _LOCK.exists():
            write_text(_LOCK, "schema: '2.0'\n")
        (_WATCH / f"{uuid4()}.lock").hardlink_to(_LOCK)  # a name that no other clone's dvc.lock records
    return links
