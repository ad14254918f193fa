"""Finds the videos among the paths given to `mgca detect`, and names each as its dataset would.

The names do not depend on the working folder, so outputs can be scored against a dataset's annotations.
"""

import os
import sys
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from pathlib import Path

from mgca.data.video_files import VideoIndex, video_key, without_suffix
from mgca.errors import Guard
from mgca.io.frame_folder import numbered_series


def printable_path(path: str | Path) -> str:
    """Escape any bytes of a file name that are not UTF-8."""
    return os.fsencode(path).decode(errors="backslashreplace")


def _is_videos_folder(folder: Path) -> bool:
    return folder.name.casefold() == "videos"


def _dataset_videos(paths: Collection[Path]) -> set[Path]:
    """Return all videos of the datasets that contain `paths`, since a name must be unique among those too."""
    folders = filter(_is_videos_folder, {folder for path in paths for folder in path.parents})
    datasets = [folder for folder in folders if any(folder.parent.glob("[Aa]nnotation*"))]
    return {item.path for folder in datasets for item in VideoIndex(folder).items}


def name_videos(videos: Collection[Path]) -> dict[str, Path]:
    """Give each video the first unique name among `cam`, `day1/cam` and `day1/cam.mp4`."""
    given = {Path(os.path.normpath(path.absolute())): path for path in videos}
    groups = defaultdict(list)
    for path in given.keys() | _dataset_videos(given):
        groups[video_key(path.name)].append(path)
    candidates = {}
    for namesakes in groups.values():
        common = Path(os.path.commonpath([path.parent for path in namesakes]))
        root = next(filter(_is_videos_folder, [common, *common.parents]), common)
        for path in namesakes:
            relative = path.relative_to(root).as_posix()
            candidates[path] = [without_suffix(path.name), without_suffix(relative), relative]
    counts = Counter(key for names in candidates.values() for key in set(map(video_key, names)))
    named = {}
    for absolute, path in given.items():
        unique = [name for name in candidates[absolute] if counts[video_key(name)] == 1]
        named[printable_path(unique[0] if unique else candidates[absolute][-1])] = path
    return named


def _videos_in(folder: Path, fps: float | None) -> list[Path]:
    """Return the videos in a folder, or the folder itself if it holds one video's numbered frames."""
    index = VideoIndex(folder)
    frame_count = max(map(len, numbered_series(path.name for path in folder.iterdir())), default=0)
    # The subfolders of a folder of frames may hold the frames' masks or thumbnails.
    paths = [item.path for item in index.items]
    if frame_count and all(path.is_dir() and len(list(path.iterdir())) <= frame_count for path in paths):
        return [folder]
    videos, warnings = index.all_videos(fps)
    for warning in warnings:
        print(f"warning: {warning}", file=sys.stderr)
    subfolders = sorted(filter(Path.is_dir, paths))
    return videos or subfolders[:1] or [folder]  # Without a video, opening a folder gives the right error.


def find_videos(paths: Sequence[Path], fps: float | None, guard: Guard) -> dict[str, Path]:
    videos = []
    for path in paths:
        with guard(path):
            videos += _videos_in(path, fps) if path.is_dir() else [path]
    return name_videos(videos)
