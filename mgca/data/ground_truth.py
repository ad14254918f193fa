"""The segments and videos that an annotation file lists, in any format, and the checks on their times."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median

from mgca.data.findings import Findings
from mgca.errors import InputError

SUBSET_NAMES = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "validation"),
    **dict.fromkeys(("test", "testing"), "test"),
}
_IN_SECONDS = "times in seconds, not frames or milliseconds"


@dataclass(slots=True)  # A frozen class takes four times as long to create, and there may be millions.
class Entry:
    """One labelled segment, which is a true instance or a detection."""

    place: str  # the file and line, for messages
    video: str
    label: str
    start: float
    end: float
    score: float = 1.0
    label_id: str | None = None  # A detector may predict this code in place of the label.

    @property
    def reversed_message(self) -> str:
        return f"end ({self.end:g}) is before start ({self.start:g}). Correct one"


@dataclass(frozen=True, slots=True)
class Listing:
    """What the annotations state about a whole video. A field that they omit is None."""

    place: str
    subset: str | None = None  # in lower case
    duration: float | None = None
    fps: float | None = None

    def merged(self, other: "Listing", video: str) -> "Listing":
        """Combine two listings of one video, and raise an error if they contradict each other."""
        values = []
        for name in ("subset", "duration", "fps"):
            earlier, later = getattr(self, name), getattr(other, name)
            if earlier and later and earlier != later:
                raise InputError(
                    f"{other.place}: the {name} of {video} is {later} here and {earlier} earlier. Keep one."
                )
            values.append(earlier or later)
        return Listing(self.place, *values)


@dataclass(frozen=True)
class Truth:
    """The content of a set of annotation files, before it is checked against the videos."""

    videos: dict[str, Listing] = field(default_factory=dict)
    entries: list[Entry] = field(default_factory=list)
    empty: set[str] = field(default_factory=set)  # the videos that are listed without any segment
    faults: dict[str, str] = field(default_factory=dict)  # each error message, and the video that it concerns

    def add_error(self, video: str, error: InputError, findings: Findings) -> None:
        """Record an error together with its video, so that scoring another subset can ignore it."""
        findings.errors.append(str(error))
        self.faults[str(error)] = video


def canonical_subset(subset: str) -> str:
    return SUBSET_NAMES.get(subset.casefold(), subset.casefold())


def _is_outside(entry: Entry, duration: float) -> bool:
    return entry.start >= duration or entry.end > 2 * duration + 2


def _outside_message(entry: Entry, duration: float) -> str:
    return f"{entry.start:g} to {entry.end:g} s is not in {entry.video}, which lasts {duration:g} s"


def segment_error(entry: Entry, duration: float) -> str | None:
    """Return what is wrong with the segment's times in a video of this duration, if anything."""
    if entry.end < entry.start:
        return entry.reversed_message
    if entry.start < 0 or entry.start == entry.end:
        return "start must be 0 or more, and before end. Correct it"
    if _is_outside(entry, duration):
        return f"{_outside_message(entry, duration)}. Correct it, and give {_IN_SECONDS}"
    return None


def require_seconds(path: Path, entries: Sequence[Entry], durations: Mapping[str, float]) -> None:
    """Refuse the file if most segments are outside their videos, because its times then have another unit."""
    checked = [entry for entry in entries if entry.video in durations]
    outside = [entry for entry in checked if _is_outside(entry, durations[entry.video])]
    if len(outside) > max(1, len(checked) / 2):
        first = outside[0]
        example = _outside_message(first, durations[first.video])
        raise InputError(
            f"{path}: {len(outside)} of {len(checked)} segments are outside their videos. "
            f"Give {_IN_SECONDS}. The first is at {first.place}: {example}."
        )


def check_time_units(files: Mapping[Path, Sequence[Entry]], durations: Mapping[str, float]) -> list[str]:
    """Refuse times that do not fit the known durations. Return a warning if the files seem to disagree."""
    for path, entries in files.items():
        require_seconds(path, entries, durations)
    ends = [max(1e-3, median(entry.end for entry in entries)) for entries in files.values() if entries]
    if ends and max(ends) >= 10 * min(ends):
        return [f"the two files' times differ tenfold or more. Give {_IN_SECONDS}"]
    return []
