"""What the outputs call each video: a name by which a dataset finds it, whatever the working folder."""

import os
from collections import Counter, defaultdict
from collections.abc import Collection
from pathlib import Path

from mgca.data.names import video_key, without_suffix
from mgca.data.video_index import VideoIndex


def as_text(path: str | Path) -> str:
    return os.fsencode(path).decode(errors="backslashreplace")


def _is_videos(folder: Path) -> bool:
    return folder.name.casefold() == "videos"


def _fellows(paths: Collection[Path]) -> set[Path]:
    """All the videos of the datasets that `paths` are in, since a name must tell a video from those too."""
    folders = filter(_is_videos, {folder for path in paths for folder in path.parents})
    datasets = [folder for folder in folders if any(folder.parent.glob("[Aa]nnotation*"))]
    return {item.path for folder in datasets for item in VideoIndex(folder).items}


def _root(namesakes: list[Path]) -> Path:
    """The `videos` folder that holds them all, or else the nearest folder that does."""
    nearest = Path(os.path.commonpath([path.parent for path in namesakes]))
    return next(filter(_is_videos, [nearest, *nearest.parents]), nearest)


def named(videos: Collection[Path]) -> dict[str, Path]:
    """Each by its file's name without a video's suffix; with subfolders, then the suffix, if two share it."""
    given = {Path(os.path.normpath(path.absolute())): path for path in videos}
    groups = defaultdict(list)
    for path in given.keys() | _fellows(given):
        groups[video_key(path.name)].append(path)
    choices = {}
    for namesakes in groups.values():
        root = _root(namesakes)
        for path in namesakes:
            whole = path.relative_to(root).as_posix()
            choices[path] = [without_suffix(path.name), without_suffix(whole), whole]
    counts = Counter(key for own in choices.values() for key in set(map(video_key, own)))
    return {
        as_text(
            next((one for one in choices[place] if counts[video_key(one)] == 1), choices[place][-1])
        ): path
        for place, path in given.items()
    }


def saved_name(name: str, video: Path) -> str:
    """In the review page's annotations, a name keeps its suffix."""
    whole = name if name.endswith(as_text(video.name)) else name + as_text(video.suffix)
    # The reader strips a leading space, but not one after the optional `v_`.
    return f"v_{whole}" if whole[0].isspace() else whole
