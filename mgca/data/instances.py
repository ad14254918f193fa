"""Annotated segments against the videos that they are in."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import median

from mgca.data.dataset import Media
from mgca.data.entries import Entry, Truth
from mgca.data.findings import Findings
from mgca.errors import InputError

_ROUNDING = 0.25  # seconds past the end of a video that are not worth a warning
_OTHER_UNIT = 10
_IN_SECONDS = "times in seconds, not frames or milliseconds"


def _is_outside(entry: Entry, duration: float) -> bool:
    return entry.start >= duration or entry.end > 2 * duration + 2


def _outside(entry: Entry, duration: float) -> str:
    return f"{entry.start:g} to {entry.end:g} s is not in {entry.video}, which lasts {duration:g} s"


def fault_of(entry: Entry, duration: float) -> str | None:
    if entry.end < entry.start:
        return entry.reversal
    if entry.start < 0 or entry.start == entry.end:
        return "start must be 0 or more, and before end. Correct it"
    if _is_outside(entry, duration):
        return f"{_outside(entry, duration)}. Correct it, and give {_IN_SECONDS}"
    return None


def require_seconds(path: Path, entries: Sequence[Entry], durations: Mapping[str, float]) -> None:
    """Where most segments miss their videos, the few that hit them do so by chance."""
    timed = [one for one in entries if one.video in durations]
    outside = [one for one in timed if _is_outside(one, durations[one.video])]
    if len(outside) > max(1, len(timed) / 2):
        first = outside[0]
        raise InputError(
            f"{path}: {len(outside)} of {len(timed)} segments are outside their videos. Give {_IN_SECONDS}. "
            f"The first is at {first.place}: {_outside(first, durations[first.video])}."
        )


def remarks_on_units(files: Mapping[Path, Sequence[Entry]], durations: Mapping[str, float]) -> list[str]:
    """For files about the same videos. What durations prove is refused; without them there is only a sign."""
    for path, entries in files.items():
        require_seconds(path, entries, durations)
    ends = [max(1e-3, median(one.end for one in entries)) for entries in files.values() if entries]
    if ends and max(ends) >= _OTHER_UNIT * min(ends):
        return [f"the two files' times differ tenfold or more. Give {_IN_SECONDS}"]
    return []


def sound_entries(
    path: Path, truth: Truth, media: Mapping[str, Media], drop_bad: bool, findings: Findings
) -> list[Entry]:
    """Those of the usable videos, each cut to its video."""
    require_seconds(path, truth.entries, {name: one.duration for name, one in media.items()})
    sound = []
    for entry in truth.entries:
        duration = media[entry.video].duration if entry.video in media else float("inf")
        if (fault := fault_of(entry, duration)) and drop_bad:
            findings.warnings.append(
                f"{entry.place}: left out, as it is empty, reversed or outside its video."
            )
        elif fault:
            findings.errors.append(f"{entry.place}: {fault}, or set `drop_bad_instances` in params.yaml.")
        elif entry.video in media:
            if entry.end > duration + _ROUNDING:
                findings.warnings.append(
                    f"{entry.place}: ends at {entry.end:g} s; cut to the video's {duration:g} s."
                )
            sound.append(replace(entry, end=min(entry.end, duration)))
    return sound
