"""What the saved annotations call each video."""

import os
from collections import Counter
from collections.abc import Mapping
from pathlib import Path

from mgca.data.names import VIDEO_SUFFIXES


def as_text(path: str | Path) -> str:
    return os.fsencode(path).decode(errors="replace")


def dataset_names(videos: Mapping[str, Path]) -> dict[str, str]:
    """For each video, a name that a dataset's `FileIndex` finds.

    That is its file's name. Files that share one are named from the `videos` folder that holds them all,
    or else from the nearest folder that does.
    """
    paths = {name: Path(os.path.normpath(path.absolute())) for name, path in videos.items()}
    shared = Counter(path.name for path in paths.values())

    def within(path: Path) -> Path:
        if shared[path.name] == 1:
            return Path(path.name)
        above = [one for one in path.parents if all(other.is_relative_to(one) for other in paths.values())]
        named = [one for one in above if one.name.casefold() == "videos"]
        return path.relative_to([*named, *above, path.parent][0])

    def spelled(path: Path, is_folder: bool) -> str:
        text = as_text(
            (path if is_folder or path.suffix.lower() in VIDEO_SUFFIXES else path.with_suffix("")).as_posix()
        )
        # The reader strips a leading space, but not one after the optional `v_`.
        return f"v_{text}" if text[0].isspace() else text

    return {name: spelled(within(path), path.is_dir()) for name, path in paths.items()}
