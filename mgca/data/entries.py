"""Labelled segments and their videos, as any annotation file gives them."""

from dataclasses import dataclass, field

from mgca.data.findings import Findings
from mgca.errors import InputError


@dataclass(slots=True)  # not frozen, which takes four times as long to make, and there may be millions
class Entry:
    place: str  # the file and line, for messages
    video: str
    label: str
    start: float
    end: float
    score: float = 1.0
    label_id: str | None = None  # the code by which a detector may predict the label

    @property
    def reversal(self) -> str:
        return f"end ({self.end:g}) is before start ({self.start:g}). Correct one"


@dataclass(frozen=True, slots=True)
class Listing:
    """What the annotations say of a video as a whole. Whatever they leave out is None."""

    place: str
    subset: str | None = None  # in lower case
    duration: float | None = None
    fps: float | None = None

    def merged(self, other: "Listing", video: str) -> "Listing":
        facts = []
        for name in ("subset", "duration", "fps"):
            earlier, later = getattr(self, name), getattr(other, name)
            if earlier and later and earlier != later:
                raise InputError(
                    f"{other.place}: the {name} of {video} is {later} here and {earlier} earlier. Keep one."
                )
            facts.append(earlier or later)
        return Listing(self.place, *facts)


@dataclass(frozen=True)
class Truth:
    videos: dict[str, Listing] = field(default_factory=dict)
    entries: list[Entry] = field(default_factory=list)
    empty: set[str] = field(default_factory=set)  # the videos that are listed with no segment of any label
    faults: dict[str, str] = field(default_factory=dict)  # each error that concerns one video, and that video

    def blame(self, video: str, error: InputError, findings: Findings) -> None:
        findings.errors.append(str(error))
        self.faults[str(error)] = video
