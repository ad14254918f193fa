"""Labelled segments and their videos, as any annotation file gives them."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from mgca.data.findings import Findings
from mgca.errors import InputError


@dataclass(frozen=True, slots=True)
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
        for name in ("subset", "duration", "fps"):
            earlier, later = getattr(self, name), getattr(other, name)
            if None not in (earlier, later) and earlier != later:
                raise InputError(
                    f"{other.place}: the {name} of {video} is {later} here and {earlier} earlier. Keep one."
                )
        known = {name: value for name in ("subset", "duration", "fps") if (value := getattr(other, name))}
        return replace(self, **known)


@dataclass(frozen=True)
class Truth:
    videos: dict[str, Listing] = field(default_factory=dict)
    entries: list[Entry] = field(default_factory=list)
    empty: set[str] = field(default_factory=set)  # the videos that are listed with no segment of any label
    faults: dict[str, str] = field(default_factory=dict)  # each error that concerns one video, and that video

    @contextmanager
    def reading(self, video: str, findings: Findings) -> Iterator[None]:
        """As `findings.collecting`, and notes whose fault it is."""
        try:
            yield
        except InputError as error:
            findings.errors.append(str(error))
            self.faults[str(error)] = video
