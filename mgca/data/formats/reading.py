"""What every format's reader is given: the user's options, and a place for what it finds and leaves out."""

import shlex
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from mgca.data.entries import Entry, Listing, Truth
from mgca.data.findings import Findings, first_few
from mgca.data.names import name_key, without_suffix
from mgca.data.video_index import VideoIndex
from mgca.errors import InputError

POINT, UNLABELLED = "point events, which have no length", "segments with no label"


@dataclass(frozen=True)
class Options:
    """Those of `mgca convert`. The other commands give `videos` at most."""

    fps: float | None = None
    videos: Path | None = None
    columns: Mapping[str, str] = field(default_factory=dict)
    classes: Path | None = None
    tiers: Sequence[str] = ()


def convert_command(source: Path, output: Path) -> str:
    return shlex.join(["mgca", "convert", str(source), "-o", str(output)])


class NeedsOption(Exception):
    """Not gathered with the faults of rows and files, as all the others would say the same."""


@dataclass
class Reading:
    source: Path
    options: Options = field(default_factory=Options)
    findings: Findings = field(default_factory=Findings)
    scores: bool | None = None  # whether detections are wanted, or true segments; None takes either
    truth: Truth = field(default_factory=Truth)
    format: str = ""
    files: list[Path] = field(default_factory=list)  # all that was read
    is_scored: bool = False
    uses_fps: bool = False
    tiers: dict[str, str] = field(default_factory=dict)  # all that were met, by their keys
    _left_out: dict[str, tuple[int, str]] = field(default_factory=dict)
    _paths: dict[str, None] = field(default_factory=dict)

    def needs(self, place: object, problem: str, options: str) -> NeedsOption:
        output = self.source.parent / "annotations.csv"
        output = output.with_stem("converted") if output.exists() or self.scores else output
        return NeedsOption(f"{place} {problem}. Run: {convert_command(self.source, output)} {options}")

    def leave_out(self, what: str, place: object) -> None:
        count, first = self._left_out.get(what, (0, str(place)))
        self._left_out[what] = count + 1, first

    def omissions(self) -> list[str]:
        """Since it was last asked."""
        kinds, self._left_out = self._left_out, {}
        return [f"{first}: left out: {what} ({count:,} in all)." for what, (count, first) in kinds.items()]

    def add(self, place: str, video: str, label: str, start: float, end: float) -> None:
        """A segment from a labelling tool, in which not everything is an instance."""
        if start == end:
            self.leave_out(POINT, place)
        elif not (label := " ".join(label.split())):
            self.leave_out(UNLABELLED, place)
        else:
            self.list_video(video, Listing(place))
            self.truth.entries.append(Entry(place, video, label, start, end))

    def list_video(self, video: str, listing: Listing) -> None:
        earlier = self.truth.videos.get(video)
        self.truth.videos[video] = earlier.merged(listing, video) if earlier else listing

    def remark_if_labelled(self, place: object, video: str) -> None:
        """For tools that have a file or a task for each video."""
        if earlier := self.truth.videos.get(video):
            self.findings.warnings.append(f"{place}: {earlier.place} labels {video} too. Both are read.")

    def take_scores(self, place: object, is_scored: bool) -> None:
        if self.truth.entries and is_scored != self.is_scored:
            raise InputError(f"{place}: some files hold scores, and others none. Give each kind apart.")
        self.is_scored = is_scored

    def takes_tier(self, name: str, by_default: bool = True) -> bool:
        self.tiers[name_key(name)] = name
        return name_key(name) in map(name_key, self.options.tiers) if self.options.tiers else by_default

    @cached_property
    def index(self) -> VideoIndex | None:
        videos = self.options.videos
        return VideoIndex(videos) if videos and videos.is_dir() else None

    def video_at(self, path: str) -> str:
        """For a path on the machine where the video was labelled. `name_videos` shortens it."""
        self._paths[path := path.strip().replace("\\", "/")] = None
        return path

    def file_of(self, video: str) -> Path | None:
        """In the folder of videos, by as much of the end of its path as is found there."""
        for tail in _tails(video)[::-1] if self.index else []:
            if self.index and len(found := self.index.matches(tail)) == 1:
                return found[0].path
        return None

    def name_videos(self) -> None:
        """Each path becomes its shortest end that no other video has: as a rule, its name without suffix."""
        if not (paths := [path for path in self._paths if path in self.truth.videos]):
            return
        known = {path: (self.file_of(path) or Path(path)).as_posix() for path in paths}
        others = [item.path.as_posix() for item in self.index.items] if self.index else []
        short = _shortest_ends({*known.values(), *others})
        names, shared = {path: short[known[path]] for path in paths}, defaultdict(list)
        for path, name in names.items():
            shared[name].append(path)
        for name, own in shared.items():
            if len(own) > 1:
                self.findings.warnings.append(f"{self.source}: {' and '.join(own)} are one video, {name}.")
        if not self.index and (apart := [name for name in shared if "/" in name]):
            some = ", ".join(first_few(apart, 4))
            self.findings.warnings.append(
                f"{self.source}: files of one name are told apart by folder: {some}"
            )
        listings, self.truth = self.truth.videos, replace(self.truth, videos={})
        for video, listing in listings.items():
            self.list_video(names.get(video, video), listing)
        for entry in self.truth.entries:
            entry.video = names.get(entry.video, entry.video)
        self.truth.faults.update({fault: names.get(one, one) for fault, one in self.truth.faults.items()})


def _tails(path: str) -> list[str]:
    """From the file's name to the whole path."""
    parts = path.split("/")
    return ["/".join(parts[-count:]) for count in range(1, min(len(parts), 20) + 1)]


def _shortest_ends(paths: Collection[str]) -> dict[str, str]:
    """Names without folder or suffix are tried first, as they nearly always differ."""
    stems = {path: without_suffix(path.rpartition("/")[2]) for path in paths}
    counts = Counter(stem.casefold() for stem in stems.values())
    ends = {
        path: list(dict.fromkeys(end for tail in _tails(path) for end in (without_suffix(tail), tail)))
        for path, stem in stems.items()
        if counts[stem.casefold()] > 1
    }
    counts = Counter(end.casefold() for own in ends.values() for end in own)
    return stems | {
        path: next((e for e in own if counts[e.casefold()] == 1), path) for path, own in ends.items()
    }
