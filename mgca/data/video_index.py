"""Which of a folder's files and subfolders are videos."""

import re
from collections import defaultdict
from pathlib import Path

from mgca.data.file_index import FileIndex, Item
from mgca.data.findings import first_few, in_order
from mgca.data.links import walk_files
from mgca.data.names import COMMON_VIDEO_SUFFIXES, VIDEO_SUFFIXES
from mgca.errors import InputError
from mgca.io.arrays import SUFFIXES as ARRAY_SUFFIXES
from mgca.io.frame_folder import PICTURE_SUFFIXES, numbered_frames, numbered_series
from mgca.io.opening import holds_video

PREVIEWS = ".previews"  # the suffix of a folder with the copies that a page plays
CLIPS_MARK = ".mgca-clips"  # an empty file in a folder that `--clips` writes to
_CLIP = re.compile(r"_\d+\.\d\d-\d+\.\d\d\.mp4$")
_SURELY = set(VIDEO_SUFFIXES) - {".gif", ".ts", ".mod"}  # which may be a still, or source code
# Too many to look into.
_NEVER = {*PICTURE_SUFFIXES, *ARRAY_SUFFIXES, ".txt", ".csv", ".json", ".xml", ".eaf", ".srt", ".vtt"}
_NAMED = 20  # files of each suffix


def _is_video(path: Path) -> bool:
    """A file with a video's suffix counts even if it is broken, so that this is said."""
    suffix = path.suffix.lower()
    try:
        return suffix in _SURELY or (suffix not in _NEVER and path.is_file() and holds_video(path))
    except Exception:  # The fault is reported when the file is read, and stops no other file.
        return True


def _is_clip(path: Path) -> bool:
    return bool(_CLIP.search(path.name)) and (path.absolute().parent.parent / CLIPS_MARK).exists()


class VideoIndex(FileIndex):
    """Video files of any suffix, and the subfolders that hold numbered frames and no such file."""

    def __init__(self, place: Path) -> None:
        self._others: list[Path] = []
        super().__init__(place, ())

    def _paths(self) -> list[Path]:
        videos, others = list[Path](), defaultdict[Path, list[Path]](list)
        for path in walk_files(self.place):
            if path.parent.suffix != PREVIEWS or path.parent == self.place:
                (videos if _is_video(path) else others[path.parent]).append(path)
        taken = {self.place, *(path.parent for path in videos)}
        for folder, own in others.items():
            if folder not in taken and numbered_series(path.name for path in own):
                videos.append(folder)
            else:
                self._others += own
        return videos

    def matches(self, name: str) -> list[Item]:
        """A video's name is not also that of its frames, its preview or what it was converted from."""
        found = super().matches(name)
        files = [one for one in found if not one.path.is_dir()]
        return [one for one in files if one.path.suffix.lower() in COMMON_VIDEO_SUFFIXES] or files or found

    def passed_over(self) -> list[str]:
        """A remark, if there are other files. Many of one suffix hide none of another."""
        by_suffix = defaultdict(list)
        for path in self._others:
            by_suffix[path.suffix.lower()].append(path.relative_to(self.place).as_posix())
        names = "; ".join(
            ", ".join(in_order(own)[:_NAMED]) + f" and {len(own) - _NAMED} more" * (len(own) > _NAMED)
            for _, own in sorted(by_suffix.items())
        )
        return [f"{self.place}: passed over, as they are no videos: {names}."] if names else []

    def unasked(self, fps: float | None) -> tuple[list[Path], list[str]]:
        """The videos to take where none is named, and remarks on the rest. Pictures may be mere photos."""
        videos, unrated, remarks = list[Path](), list[Path](), self.passed_over()
        paths = {item.path for item in self.items}
        clips = set(filter(_is_clip, paths))
        if clips == paths and all(len(one.relative_to(self.place).parts) <= 2 for one in clips):
            clips = set()  # It is the folder of clips that was asked for.
        if clips:
            remarks.append(f"{self.place}: passed over, as --clips cut them: {len(clips):,} in all.")
        for path in sorted(paths - clips):
            try:
                is_frames = path.is_dir() and numbered_frames(path)
                (unrated if is_frames and fps is None else videos).append(path)
            except InputError as error:
                remarks.append(f"passed over: {error}")
        if names := ", ".join(first_few([one.relative_to(self.place).as_posix() for one in unrated], _NAMED)):
            remarks.append(f"{self.place}: passed over, as frames need their rate from --fps: {names}.")
        return videos, remarks
