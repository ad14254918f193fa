"""Find the videos or feature files in a folder, and match them to the video names that annotations use."""

import posixpath
import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from pathlib import Path

from mgca.data.findings import first_few, sorted_naturally
from mgca.errors import InputError
from mgca.io import arrays
from mgca.io.containers import holds_video
from mgca.io.files import walk_files
from mgca.io.frame_folder import PICTURE_SUFFIXES, numbered_frames, numbered_series

_COMMON_SUFFIXES = (".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi")
VIDEO_SUFFIXES = (  # A video's name may omit these. A file with another suffix can still be a video.
    *_COMMON_SUFFIXES,
    *(".mts", ".m2ts", ".ts", ".mpg", ".mpeg", ".vob", ".wmv", ".asf", ".flv", ".mxf", ".dv", ".3gp", ".ogv"),
    *(".gif", ".h264", ".h265", ".hevc", ".mjpeg", ".mjpg"),
    *(".m2t", ".m2v", ".mod", ".tod", ".3g2", ".f4v", ".divx", ".rmvb", ".y4m"),
)
_ALWAYS_VIDEO = set(VIDEO_SUFFIXES) - {".gif", ".ts", ".mod"}  # These three may be a still or source code.
_NEVER_VIDEO = {*PICTURE_SUFFIXES, *arrays.SUFFIXES, ".txt", ".csv", ".json", ".xml", ".eaf", ".srt", ".vtt"}
PREVIEWS = ".previews"  # A folder with this suffix holds the copies that a review page plays.
CLIPS_MARK = ".mgca-clips"  # An empty file of this name marks a folder that `--clips` writes to.
_CLIP_NAME = re.compile(r"_\d+\.\d\d-\d+\.\d\d\.mp4$")


def without_suffix(name: str) -> str:
    """Remove a video's suffix, but not the end of a name such as `take 2.1`."""
    stem, dot, suffix = name.rpartition(".")
    return stem if stem and f"{dot}{suffix.lower()}" in VIDEO_SUFFIXES else name


def _normalize(name: str) -> str:
    return unicodedata.normalize("NFC", name).replace("\\", "/")


def video_key(name: str) -> str:
    """Return a key that ignores letter case, a video's suffix, and the `v_` of ActivityNet's files."""
    return without_suffix(_normalize(name)).casefold().removeprefix("v_")


def _short_keys(key: str) -> set[str]:
    """Return the key without any number of its leading folders, both with and without its suffix."""
    tails = [video_key(key.split("/", count)[-1]) for count in range(key.count("/") + 1)]
    return {key, *tails, *(posixpath.splitext(tail)[0] for tail in tails)}


def possible_matches(names: Iterable[str], others: Iterable[str]) -> set[tuple[str, str]]:
    """Return the pairs of keys in which one is a short form of the other, as `cam` is of `day1/cam`."""
    left, right = set(map(video_key, names)), set(map(video_key, others))
    pairs = {(key, short) for key in left for short in _short_keys(key) & right}
    return pairs | {(short, key) for key in right for short in _short_keys(key) & left}


@dataclass(frozen=True, order=True)
class MediaFile:
    """A video, a folder of frames, a feature file, or one member of an HDF5 file of many videos."""

    path: Path
    member: str = ""

    def __str__(self) -> str:
        return f"{self.path}, {self.member}" if self.member else str(self.path)


class FileIndex:
    """Looks up files under `root` by name, with or without their suffix and subfolder, in any letter case."""

    def __init__(self, root: Path, suffixes: Collection[str]) -> None:
        self.root, self._suffixes = root, suffixes
        self.items: set[MediaFile] = set()
        self._by_name: dict[str, set[MediaFile]] = defaultdict(set)
        self._by_key: dict[str, set[MediaFile]] = defaultdict(set)
        if root.is_file():
            for member in arrays.hdf5_members(root):
                self._add(MediaFile(root, member), {member})
        for path in self._find_paths():
            relative = path.relative_to(root)
            names = {path.name, relative.as_posix(), without_suffix(path.name)}
            if not path.is_dir():
                names |= {path.stem, relative.with_suffix("").as_posix(), without_suffix(path.stem)}
            self._add(MediaFile(path), names)

    def _find_paths(self) -> list[Path]:
        return [path for path in walk_files(self.root) if path.suffix.lower() in self._suffixes]

    def _add(self, file: MediaFile, names: set[str]) -> None:
        self.items.add(file)
        for name in names:
            self._by_name[_normalize(name)].add(file)
            self._by_key[video_key(name)].add(file)

    def matches(self, name: str) -> list[MediaFile]:
        """Return the files that a name may mean. Try it as a path, then as an exact name, then loosely."""
        if MediaFile(self.root / name) in self.items and _normalize(name) in self._by_name:
            return [MediaFile(self.root / name)]
        exact = self._by_name.get(_normalize(name)) or self._by_name.get(_normalize(f"v_{name}"))
        return sorted(exact or self._by_key.get(video_key(name)) or [])

    def find(self, name: str) -> MediaFile:
        """Return the one file that a name means, or raise an error."""
        matches = self.matches(name)
        if not matches:
            kinds = f" as {', '.join(self._suffixes)}" if self._suffixes and self.root.is_dir() else ""
            raise InputError(f"{name} is not in {self.root}{kinds}. Add it there, or leave that video out.")
        if len(matches) > 1:
            raise InputError(
                f"{name} could be {' or '.join(map(str, matches))}. Keep one, or write its whole name."
            )
        return matches[0]


def _is_video(path: Path) -> bool:
    """A broken video counts as a video, so that its error is reported when it is read."""
    suffix = path.suffix.lower()
    try:
        return suffix in _ALWAYS_VIDEO or (
            suffix not in _NEVER_VIDEO and path.is_file() and holds_video(path)
        )
    except Exception:
        return True


def _is_exported_clip(path: Path) -> bool:
    return bool(_CLIP_NAME.search(path.name)) and (path.absolute().parent.parent / CLIPS_MARK).exists()


class VideoIndex(FileIndex):
    """Indexes video files of any suffix, and subfolders that hold numbered frames but no video file."""

    def __init__(self, root: Path) -> None:
        self._skipped: list[Path] = []
        super().__init__(root, ())

    def _find_paths(self) -> list[Path]:
        videos, others = list[Path](), defaultdict[Path, list[Path]](list)
        for path in walk_files(self.root):
            if path.parent.suffix == PREVIEWS and path.parent != self.root:
                continue
            if _is_video(path):
                videos.append(path)
            else:
                others[path.parent].append(path)
        video_folders = {self.root, *(path.parent for path in videos)}
        for folder, files in others.items():
            if folder not in video_folders and numbered_series(path.name for path in files):
                videos.append(folder)
            else:
                self._skipped += files
        return videos

    def matches(self, name: str) -> list[MediaFile]:
        """Among videos of one name, prefer a common format to a rare one, and a file to a folder."""
        matches = super().matches(name)
        files = [match for match in matches if not match.path.is_dir()]
        return [file for file in files if file.path.suffix.lower() in _COMMON_SUFFIXES] or files or matches

    def skipped_warnings(self, limit: int = 20) -> list[str]:
        """Return a warning, if one is needed, that names up to `limit` skipped files of each suffix."""
        by_suffix, groups = defaultdict(list), []
        for path in self._skipped:
            by_suffix[path.suffix.lower()].append(path.relative_to(self.root).as_posix())
        for _, names in sorted(by_suffix.items()):
            more = f" and {len(names) - limit} more" if len(names) > limit else ""
            groups.append(", ".join(sorted_naturally(names)[:limit]) + more)
        return [f"{self.root}: skipped files that are not videos: {'; '.join(groups)}."] if groups else []

    def all_videos(self, fps: float | None) -> tuple[list[Path], list[str]]:
        """Return the videos to use when the user gives the whole folder, and warnings about what is skipped.

        Without `fps`, folders of pictures are skipped, because they may be photos.
        """
        videos, need_rate, warnings = [], [], self.skipped_warnings()
        paths = {file.path for file in self.items}
        clips = set(filter(_is_exported_clip, paths))
        is_clips_folder = clips == paths and all(
            len(clip.relative_to(self.root).parts) <= 2 for clip in clips
        )
        if clips and not is_clips_folder:
            warnings.append(f"{self.root}: skipped clips that --clips wrote: {len(clips):,} in all.")
            paths -= clips
        for path in sorted(paths):
            try:
                if path.is_dir() and numbered_frames(path) and fps is None:
                    need_rate.append(path.relative_to(self.root).as_posix())
                else:
                    videos.append(path)
            except InputError as error:
                warnings.append(f"skipped: {error}")
        if need_rate:
            names = ", ".join(first_few(need_rate))
            warnings.append(f"{self.root}: skipped folders of frames that need a rate from --fps: {names}.")
        return videos, warnings
