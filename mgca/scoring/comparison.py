"""Scoring any detector's predictions against any annotations, both as read from files."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from mgca.data.entries import Entry, Listing, Truth
from mgca.data.findings import Findings
from mgca.data.instances import remarks_on_units
from mgca.data.names import name_key, spellings, video_key
from mgca.data.subsets import role_of
from mgca.errors import InputError
from mgca.scoring.average_precision import average_precision
from mgca.segments import Segments


@dataclass(frozen=True)
class Comparison:
    classes: list[str]
    ap: np.ndarray  # [classes, thresholds], in percent
    notes: list[str]  # what the two files do not share


def _some(names: set[str]) -> str:
    return ", ".join(sorted(names)[:5]) + (f" and {len(names) - 5} more" if len(names) > 5 else "")


def _subset_to_score(subset_of: Mapping[str, str], predictions: Sequence[Entry], asked: str | None) -> str:
    subsets = set(subset_of.values())
    if asked is not None:
        if role_of(asked) not in subsets:
            raise InputError(f"there is no subset {asked!r}. The subsets are: {_some(subsets) or 'none'}.")
        return role_of(asked)
    predicted = {subset_of[one.video] for one in predictions if one.video in subset_of} or subsets
    if len(predicted) > 1:
        raise InputError(f"the videos are in several subsets ({_some(predicted)}). Choose one with --subset.")
    return predicted.pop()


def _subsets(truth: Truth, spelling: Mapping[str, str]) -> dict[str, str]:
    """Each video's subset; "" for all of them if the truth gives none."""
    listings: dict[str, Listing] = {}
    for name, listing in truth.videos.items():
        own = Listing(listing.place, listing.subset and role_of(listing.subset))
        video = spelling[video_key(name)]
        listings[video] = listings.get(video, own).merged(own, name)
    blank = {video for video, listing in listings.items() if not listing.subset}
    if 0 < len(blank) < len(listings):
        raise InputError(f"some videos have a subset, but not {_some(blank)}. Fill it in.")
    return {video: listing.subset or "" for video, listing in listings.items()}


def _respelled(entries: Sequence[Entry], spelling: Mapping[str, str]) -> list[Entry]:
    names = {name: spelling.get(video_key(name), name) for name in {entry.video for entry in entries}}
    return [one if names[one.video] == one.video else replace(one, video=names[one.video]) for one in entries]


def _without_reversed(instances: Sequence[Entry], notes: list[str]) -> list[Entry]:
    """Published annotations hold a few reversed segments. Where most are, a column is misnamed."""
    if faulty := [one for one in instances if one.end < one.start]:
        count = f"{len(faulty)} of {len(instances)} true segments end before they start"
        if len(faulty) > len(instances) / 2:
            raise InputError(f"{count}. {faulty[0].place}: {faulty[0].reversal}.")
        notes.append(f"{count}, and are left out. The first is at {faulty[0].place}")
    return [one for one in instances if one.start <= one.end]


def _named(predictions: list[Entry], instances: Sequence[Entry], notes: list[str]) -> list[Entry]:
    """With names for labels, where more of the predicted ones are the truth's `label_id` than its names."""
    labels = defaultdict(set)
    for label_id, label in {(one.label_id, one.label) for one in instances}:
        labels[label_id].add(label)
    predicted, names = {one.label for one in predictions}, spellings(set().union(*labels.values()))
    ids = predicted & labels.keys()
    if len(ids) <= sum(name_key(label) in names for label in predicted):
        return predictions
    for label_id in sorted(ids):
        if len(spellings(labels[label_id])) > 1:
            raise InputError(
                f"the label_id {label_id} stands for {_some(labels[label_id])}. Give each its own."
            )
    notes.append("the predicted labels are read as the truth's label_id")
    return [replace(one, label=min(labels[one.label])) if one.label in ids else one for one in predictions]


def compare(
    truth: Truth,
    predictions: Sequence[Entry],
    paths: tuple[Path, Path],
    thresholds: Sequence[float],
    subset: str | None = None,
    only: Sequence[str] = (),
) -> Comparison:
    """AP of each class (or of `only` these) on `subset`, by default the one that the predictions are for.

    `paths` are those of the truth and the predictions. A fault in another subset is of no concern.
    """
    if not truth.entries:
        Findings(list(truth.faults)).stop_on_errors()
        raise InputError("there is no true instance to score against. Check the file.")
    spelling = {video_key(name): name for name in truth.videos}
    Findings([fault for fault, name in truth.faults.items() if name not in truth.videos]).stop_on_errors()
    subset_of, predictions = _subsets(truth, spelling), _respelled(predictions, spelling)
    subset = _subset_to_score(subset_of, predictions, subset)
    instances = [one for one in _respelled(truth.entries, spelling) if subset_of[one.video] == subset]
    predictions = [one for one in predictions if subset_of.get(one.video, subset) == subset]

    faults = [fault for fault, name in truth.faults.items() if subset_of[spelling[video_key(name)]] == subset]
    faults += [f"{one.place}: {one.reversal}." for one in predictions if one.end < one.start]
    Findings(faults).stop_on_errors()
    notes: list[str] = []
    predictions = _named(predictions, instances, notes)
    instances = _without_reversed(instances, notes)
    durations = {
        spelling[video_key(name)]: one.duration for name, one in truth.videos.items() if one.duration
    }
    notes += remarks_on_units({paths[0]: instances, paths[1]: predictions}, durations)

    names = spellings(one.label for one in instances)
    if not names:
        raise InputError(f"the subset {subset!r} has no true instance. Choose another with --subset.")
    if absent := {name for name in only if name_key(name) not in names}:
        raise InputError(f"there is no true instance of {_some(absent)}. Correct --classes.")
    keys = sorted({name_key(name) for name in only} or names)
    column = {key: index for index, key in enumerate(keys)}
    labels = {label: name_key(label) for label in {one.label for one in (*instances, *predictions)}}

    predicted_videos, predicted_labels = (
        {one.video for one in predictions},
        {one.label for one in predictions},
    )
    new_videos = predicted_videos - subset_of.keys()
    new_labels = {label for label in predicted_labels if labels[label] not in names}
    for kind, new, predicted in (
        ("video", new_videos, predicted_videos),
        ("label", new_labels, predicted_labels),
    ):
        if new and new == predicted:
            raise InputError(
                f"no predicted {kind} is in the truth ({_some(new)}). Use the same names in both."
            )
    unpredicted = {names[key] for key in column.keys() - {labels[label] for label in predicted_labels}}
    remarks = [
        ("predictions on videos with no truth count as false", new_videos),
        ("predicted classes with no true instance are left out", new_labels),
        ("classes with no prediction score 0", unpredicted),
    ]

    row = {video: index for index, video in enumerate(sorted(predicted_videos | subset_of.keys()))}

    def segments(entries: Sequence[Entry]) -> Segments:
        scored = [one for one in entries if labels[one.label] in column]
        return Segments.from_rows(
            [(row[e.video], column[labels[e.label]], e.start, e.end, e.score) for e in scored]
        )

    ap = average_precision(segments(instances), segments(predictions), len(keys), thresholds)
    notes += [f"{remark}: {_some(which)}" for remark, which in remarks if which]
    return Comparison([names[key] for key in keys], ap, notes)
