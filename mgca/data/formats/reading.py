"""The state that every format's reader works on: the user's options, and what it has read so far.

A `place` is a file and a line or item in it, for messages.
"""

import shlex
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from mgca.data.class_names import name_key
from mgca.data.documents import Document
from mgca.data.findings import Findings, first_few
from mgca.data.ground_truth import Entry, Listing, Truth
from mgca.data.video_files import VideoIndex, without_suffix
from mgca.errors import InputError

POINT_EVENTS = "point events, which have no length"
UNLABELLED = "segments with no label"


@dataclass(frozen=True)
class Options:
    """The options of `mgca convert`. The other commands set only `videos`."""

    fps: float | None = None
    videos: Path | None = None
    columns: Mapping[str, str] = field(default_factory=dict)
    classes: Path | None = None
    tiers: Sequence[str] = ()


class MissingOption(Exception):
    """The source needs an option. Unlike an InputError, this is not collected, so reading stops at once."""


@dataclass
class Reading:
    """Collects what is read from one file or folder of annotations."""

    source: Path
    options: Options = field(default_factory=Options)
    findings: Findings = field(default_factory=Findings)
    expects_scores: bool | None = (
        None  # True asks for detections, False for ground truth, and None for either.
    )
    truth: Truth = field(default_factory=Truth)
    format: str = ""
    files: list[Path] = field(default_factory=list)  # every file that was read
    is_scored: bool = False
    uses_fps: bool = False
    tiers: dict[str, str] = field(default_factory=dict)  # ELAN's tiers or a tool's attributes, by `name_key`
    _omissions: dict[str, tuple[int, str]] = field(default_factory=dict)  # each kind's count and first place
    _video_paths: set[str] = field(default_factory=set)

    def missing_option(self, place: object, problem: str, options: str) -> MissingOption:
        """Return an error that gives the `mgca convert` command which would read the source."""
        output = self.source.parent / "annotations.csv"
        if output.exists() or self.expects_scores:
            output = output.with_stem("converted")
        return MissingOption(f"{place} {problem}. Run: {convert_command(self.source, output)} {options}")

    def leave_out(self, kind: str, place: object) -> None:
        count, first_place = self._omissions.get(kind, (0, str(place)))
        self._omissions[kind] = count + 1, first_place

    def pop_omissions(self) -> list[str]:
        """Return a note on each kind of thing that was left out since the last call."""
        kinds, self._omissions = self._omissions, {}
        return [f"{place}: left out: {kind} ({count:,} in all)." for kind, (count, place) in kinds.items()]

    def add(self, place: str, video: str, label: str, start: float, end: float) -> None:
        """Add a labelling tool's segment, unless it has no length or no label."""
        label = " ".join(label.split())
        if start == end:
            self.leave_out(POINT_EVENTS, place)
        elif not label:
            self.leave_out(UNLABELLED, place)
        else:
            self.list_video(video, Listing(place))
            self.truth.entries.append(Entry(place, video, label, start, end))

    def list_video(self, video: str, listing: Listing) -> None:
        earlier = self.truth.videos.get(video)
        self.truth.videos[video] = earlier.merged(listing, video) if earlier else listing

    def warn_if_duplicate_video(self, place: object, video: str) -> None:
        """Warn about a second file or task for a video, in a tool that normally has one for each."""
        if earlier := self.truth.videos.get(video):
            self.findings.warnings.append(f"{place}: {earlier.place} labels {video} too. Both are read.")

    def set_scored(self, place: object, is_scored: bool) -> None:
        if self.truth.entries and is_scored != self.is_scored:
            raise InputError(f"{place}: some files hold scores, and others do not. Give them separately.")
        self.is_scored = is_scored

    def selects_tier(self, name: str, by_default: bool = True) -> bool:
        """Record that a tier exists, and return whether it is to be read."""
        self.tiers[name_key(name)] = name
        return name_key(name) in map(name_key, self.options.tiers) if self.options.tiers else by_default

    @cached_property
    def index(self) -> VideoIndex | None:
        videos = self.options.videos
        return VideoIndex(videos) if videos and videos.is_dir() else None

    def register_path(self, path: str) -> str:
        """Return a video's provisional name, which is its path on the machine where it was labelled."""
        path = path.strip().replace("\\", "/")
        self._video_paths.add(path)
        return path

    def find_video(self, path: str) -> Path | None:
        """Look in the folder of videos for the longest tail of the path that matches exactly one file."""
        if self.index:
            for tail in reversed(_path_tails(path)):
                matches = self.index.matches(tail)
                if len(matches) == 1:
                    return matches[0].path
        return None

    def shorten_video_names(self) -> None:
        """Replace each registered path with its shortest unique tail, which is usually the file's stem."""
        paths = [video for video in self.truth.videos if video in self._video_paths]
        if not paths:
            return
        files = {path: (self.find_video(path) or Path(path)).as_posix() for path in paths}
        indexed = [item.path.as_posix() for item in self.index.items] if self.index else []
        short_names = _shortest_unique_tails({*files.values(), *indexed})
        names = {path: short_names[file] for path, file in files.items()}

        paths_by_name = defaultdict(list)
        for path, name in names.items():
            paths_by_name[name].append(path)
        warn = self.findings.warnings.append
        for name, group in paths_by_name.items():
            if len(group) > 1:
                warn(f"{self.source}: {' and '.join(group)} are one video, {name}.")
        with_folders = ", ".join(first_few([name for name in paths_by_name if "/" in name], 4))
        if with_folders and not self.index:
            warn(f"{self.source}: files with the same name are told apart by folder: {with_folders}")

        listings, self.truth = self.truth.videos, replace(self.truth, videos={})
        for video, listing in listings.items():
            self.list_video(names.get(video, video), listing)
        for entry in self.truth.entries:
            entry.video = names.get(entry.video, entry.video)


def each_document(read: Callable[[Document, Reading], None]) -> Callable[[Sequence[Document], Reading], None]:
    """Turn a reader of one document into a reader of several, which carries on after a faulty one."""

    def read_all(documents: Sequence[Document], reading: Reading) -> None:
        for document in documents:
            with reading.findings.collecting() if len(documents) > 1 else nullcontext():
                read(document, reading)

    return read_all


def convert_command(source: Path, output: Path) -> str:
    return shlex.join(["mgca", "convert", str(source), "-o", str(output)])


def _path_tails(path: str) -> list[str]:
    """Return `c`, `b/c` and `a/b/c` for `a/b/c`."""
    parts = path.split("/")
    return ["/".join(parts[-count:]) for count in range(1, min(len(parts), 20) + 1)]


def _shortest_unique_tails(paths: Collection[str]) -> dict[str, str]:
    """Name each path by its stem. Where stems collide, add the suffix or folders until they differ."""
    names = {path: without_suffix(path.rpartition("/")[2]) for path in paths}
    counts = Counter(name.casefold() for name in names.values())
    candidates = {}
    for path, name in names.items():
        if counts[name.casefold()] > 1:
            ends = [end for tail in _path_tails(path) for end in (without_suffix(tail), tail)]
            candidates[path] = list(dict.fromkeys(ends))
    counts = Counter(end.casefold() for ends in candidates.values() for end in ends)
    for path, ends in candidates.items():
        names[path] = next((end for end in ends if counts[end.casefold()] == 1), path)
    return names
