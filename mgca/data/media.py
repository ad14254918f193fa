"""Each listed video's files: that they are there, can be read, and agree with its duration."""

from collections import Counter
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from mgca.allowance import usable_cores
from mgca.config.sources import FeatureFiles, Kind, Layout
from mgca.data.dataset import Array, Media
from mgca.data.entries import Listing
from mgca.data.file_index import FileIndex, Item
from mgca.data.findings import Findings, first_few
from mgca.data.probes import Facts, Probes
from mgca.data.video_index import VideoIndex
from mgca.errors import InputError
from mgca.io.arrays import SUFFIXES as ARRAY_SUFFIXES
from mgca.io.clock import Clock
from mgca.limits import require_short
from mgca.progress import progress_bar

_SLACK_SECONDS, _SLACK_SHARE = 2, 0.05
_READERS = 4
_TRANSPOSE = "Channels seem to come first. Save arrays as steps × channels."


@dataclass(frozen=True)
class Needs:
    """What the features are made from."""

    raw_video: bool
    files: Mapping[Kind, FeatureFiles]


def _disagree(length: float, duration: float, held: float, slack: float = 0) -> bool:
    """Other programs may leave out the `held` seconds in which only the sound runs on."""
    return (
        max(length - duration, duration - held - length)
        > max(_SLACK_SECONDS, slack) + _SLACK_SHARE * duration
    )


def feature_clock(
    item: Item, facts: Facts, files: FeatureFiles, duration: float | None, fps: float | None, held: float = 0
) -> tuple[Clock, float]:
    """The features' clock, and the video's duration, which the features give if nothing else does."""
    recorded = facts["signature"] and {key: facts["signature"].get(key) for key in ("encoder", "clock")}
    if recorded not in (None, files.signature.model_dump(exclude={"frame"})):
        raise InputError(f"{item} records {recorded}, but params.yaml says {files.signature}. Correct one.")
    if files.clock == "spread":
        if duration is None:
            raise InputError(
                f"{item} has `clock: spread`, which needs a duration. Add it to the annotations."
            )
        return Clock.spread(duration - held, facts["steps"]), duration
    if (rate := files.fps or fps) is None:
        raise InputError(f"{item} has `clock: own`, which needs the video's fps. Add it to the annotations.")
    clock = Clock.windowed(rate, files.window, files.stride)
    length = clock.span(facts["steps"])
    if duration is not None and _disagree(length, duration, held, 2 * clock.span(1)):
        raise InputError(
            f"{item} has {facts['steps']} steps of width {facts['width']}, which last {length:.1f} s at "
            f"{files.signature.clock}, but the video lasts {duration:.1f} s. Correct the clock in "
            "params.yaml, or save the array as steps × channels."
        )
    return clock, duration or length


def _odd_widths(place: Path, arrays: Mapping[str, Array]) -> dict[str, str]:
    """What is wrong with each array that is not as wide as most."""
    widths = Counter(one.width for one in arrays.values())
    if len(widths) < 2:
        return {}
    [(usual, count)] = widths.most_common(1)
    if count <= len(arrays) / 2 and len({one.steps for one in arrays.values()}) == 1:
        raise InputError(f"{place}: the arrays are equally long, and differ in width. {_TRANSPOSE}")
    return {
        name: f"{one.path}: {name} has width {one.width}, and most have {usual}. "
        + (_TRANSPOSE if one.steps == usual else "Extract it alike.")
        for name, one in arrays.items()
        if one.width != usual
    }


class MediaReader:
    def __init__(self, root: Path, layout: Layout, needs: Needs, probes: Probes) -> None:
        self._layout, self._needs, self._probes = layout, needs, probes
        self._videos = VideoIndex(root / layout.videos)
        self._arrays = {
            kind: FileIndex(root / files.path, ARRAY_SUFFIXES) for kind, files in needs.files.items()
        }
        self._first = self._videos if needs.raw_video else next(iter(self._arrays.values()))

    def identity(self, name: str) -> object:
        """Equal for two spellings of one video."""
        matches = self._first.matches(name)
        return matches[0] if len(matches) == 1 else name

    def unlisted(self, names: Mapping[str, object]) -> list[Item]:
        return sorted(
            self._first.items.keys() - {item for name in names for item in self._first.matches(name)}
        )

    def passed_over(self) -> list[str]:
        return self._videos.passed_over() if self._needs.raw_video else []

    def _read(self, name: str, listing: Listing) -> Media:
        footage = self._videos.find(name) if self._needs.raw_video or self._videos.matches(name) else None
        duration, fps, digest, rate = listing.duration, listing.fps, None, listing.fps or self._layout.fps
        if footage and footage.path.is_dir() and not (rate or self._needs.raw_video):
            footage = None  # features need no frames
        held = 0.0
        lacking = duration is None or (
            fps is None and any(f.clock == "own" for f in self._needs.files.values())
        )
        if footage and (self._needs.raw_video or lacking):
            facts = self._probes.video(footage, rate)
            if duration and _disagree(duration, facts["duration"], facts["held"]):
                raise InputError(
                    f"{footage} lasts {facts['duration']:.1f} s, but the annotations say {duration:g} s. "
                    "Replace the video, or correct its duration."
                )
            if not duration or facts["bare"]:
                duration, held = facts["duration"], facts["held"]
            fps, digest = fps or facts["fps"], facts["digest"]
        # A damaged video can be left out only if it is found before extraction.
        if footage and (self._probes.thorough or (self._needs.raw_video and self._layout.max_unusable_share)):
            self._probes.require_decodable(footage)
        found: dict[Kind, Array] = {}
        for kind, files in sorted(self._needs.files.items(), key=lambda pair: pair[1].clock == "spread"):
            facts = self._probes.array(item := self._arrays[kind].find(name), files.key)
            clock, duration = feature_clock(item, facts, files, duration, fps, held)
            found[kind] = Array(
                path=item.path.as_posix(),
                member=item.member,
                clock=clock,
                steps=facts["steps"],
                width=facts["width"],
                digest=facts["digest"],
            )
        assert duration is not None
        require_short(duration, name)
        return Media(
            duration=duration, path=footage.path.as_posix() if footage else None, digest=digest, arrays=found
        )

    def _attempt(self, name: str, listing: Listing) -> Media | str:
        try:
            return self._read(name, listing)
        except InputError as error:
            return f"{listing.place}: {error}"

    def read_all(self, listings: Mapping[str, Listing], findings: Findings) -> dict[str, Media]:
        """The usable videos. The others are errors, unless the layout allows for so many."""
        usable, faults, readers = {}, [], min(_READERS, usable_cores())
        with ThreadPoolExecutor(readers) as pool, progress_bar("checking", len(listings), "video") as bar:
            for name, result in zip(
                listings, pool.map(self._attempt, listings, listings.values()), strict=True
            ):
                if isinstance(result, str):
                    faults.append(result)
                else:
                    usable[name] = result
                bar.update()
        self._probes.save()
        for kind, index in self._arrays.items():
            odd = _odd_widths(index.place, {name: media.arrays[kind] for name, media in usable.items()})
            usable = {name: media for name, media in usable.items() if name not in odd}
            faults += odd.values()
        if len(faults) > self._layout.max_unusable_share * len(listings):
            findings.errors += faults
        elif faults:
            summary = f"{len(faults)} of {len(listings)} videos cannot be used, and are left out:"
            findings.warnings.append("\n  ".join([summary, *first_few(faults, 5)]))
        return usable
