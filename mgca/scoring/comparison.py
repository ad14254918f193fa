"""Scores any detector's predictions against any annotations, for `mgca score`.

Most of the work is matching the two files' names of videos and classes. Entries are renamed in place.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

import numpy as np

from mgca.data.class_names import name_key, spellings
from mgca.data.findings import Findings
from mgca.data.ground_truth import Entry, Listing, Truth, canonical_subset, check_time_units
from mgca.data.video_files import possible_matches, video_key
from mgca.errors import InputError
from mgca.scoring.average_precision import average_precision
from mgca.segments import Segments


def _listed(names: Collection[str], separator: str = ", ") -> str:
    return separator.join(sorted(names)[:5]) + (f" and {len(names) - 5} more" if len(names) > 5 else "")


def _loose_matches(predicted: Collection[str], spelling: Mapping[str, str]) -> dict[str, str]:
    """Find the true name of each predicted video that differs from it in folders or an unusual suffix."""
    predicted_keys = {video_key(name) for name in predicted}
    candidates, claims = defaultdict(list), Counter[str]()
    for key, true_key in possible_matches(predicted, spelling.values()):
        candidates[key].append(true_key)
        claims[true_key] += 1
    matches = {}
    for name in sorted(predicted):
        true_keys = candidates[video_key(name)]
        if video_key(name) in spelling or predicted_keys.issuperset(true_keys):
            continue
        if len(true_keys) > 1 or claims[true_keys[0]] > 1:
            options = _listed([spelling[key] for key in true_keys], " or ")
            raise InputError(f"it is unclear whether {name} is {options}. Use the same names in both.")
        matches[name] = spelling[true_keys[0]]
    return matches


def _unify_videos(truth: Truth, predictions: Sequence[Entry], notes: list[str]) -> dict[str, str]:
    """Give each video one name in all entries. Return the new name for every old one."""
    spelling = {video_key(name): name for name in truth.videos}
    predicted = {entry.video for entry in predictions}
    renamed = {name: spelling.get(video_key(name), name) for name in predicted | truth.videos.keys()}
    if matches := _loose_matches(predicted, spelling):
        pairs = _listed([f"{name} as {true_name}" for name, true_name in matches.items()])
        notes.append(f"predicted videos are read by the truth's names: {pairs}")
    renamed |= matches
    for entry in (*truth.entries, *predictions):
        entry.video = renamed[entry.video]
    return renamed


def _subsets(truth: Truth, renamed: Mapping[str, str]) -> dict[str, str]:
    """Return each true video's subset, which is "" for all of them if the annotations give none."""
    listings: dict[str, Listing] = {}
    for name, given in truth.videos.items():
        listing = Listing(given.place, given.subset and canonical_subset(given.subset))
        listings[renamed[name]] = listings.get(renamed[name], listing).merged(listing, name)
    blank = [video for video, listing in listings.items() if not listing.subset]
    if 0 < len(blank) < len(listings):
        raise InputError(f"some videos have a subset, but not {_listed(blank)}. Fill it in.")
    return {video: listing.subset or "" for video, listing in listings.items()}


def _choose_subset(subsets: Mapping[str, str], predictions: Sequence[Entry], requested: str | None) -> str:
    names = set(subsets.values())
    if requested is not None:
        if canonical_subset(requested) not in names:
            raise InputError(
                f"there is no subset {requested!r}. The subsets are: {_listed(names) or 'none'}."
            )
        return canonical_subset(requested)
    names = {subsets[entry.video] for entry in predictions if entry.video in subsets} or names
    if len(names) > 1:
        raise InputError(f"the videos are in several subsets ({_listed(names)}). Choose one with --subset.")
    return names.pop()


def _drop_reversed(instances: Sequence[Entry], notes: list[str]) -> list[Entry]:
    """Drop the few reversed segments that published annotations hold. If most are, a column is misnamed."""
    if faulty := [entry for entry in instances if entry.end < entry.start]:
        count = f"{len(faulty)} of {len(instances)} true segments end before they start"
        if len(faulty) > len(instances) / 2:
            raise InputError(f"{count}. {faulty[0].place}: {faulty[0].reversed_message}.")
        notes.append(f"{count}, and are left out. The first is at {faulty[0].place}")
    return [entry for entry in instances if entry.start <= entry.end]


def _resolve_label_ids(predictions: Sequence[Entry], instances: Sequence[Entry], notes: list[str]) -> None:
    """Replace predicted labels by class names, if more of them match the truth's `label_id` than a name."""
    labels_by_id = defaultdict(set)
    for entry in instances:
        labels_by_id[entry.label_id].add(entry.label)
    names = spellings(set().union(*labels_by_id.values()))
    predicted = {entry.label for entry in predictions}
    ids = predicted & labels_by_id.keys()
    if len(ids) <= sum(name_key(label) in names for label in predicted):
        return
    for label_id in sorted(ids):
        labels = labels_by_id[label_id]
        if len(spellings(labels)) > 1:
            raise InputError(
                f"the label_id {label_id} stands for {_listed(labels)}. Give each class its own."
            )
    notes.append("the predicted labels are read as the truth's label_id")
    for entry in predictions:
        if entry.label in ids:
            entry.label = min(labels_by_id[entry.label])


def _unify_labels(predictions: Sequence[Entry], instances: Sequence[Entry]) -> dict[str, str]:
    """Give each class one spelling in all entries. Return the true classes' spellings by `name_key`."""
    names = spellings(entry.label for entry in instances)
    entries = (*instances, *predictions)
    renamed = {label: names.get(name_key(label), label) for label in {entry.label for entry in entries}}
    for entry in entries:
        entry.label = renamed[entry.label]
    return names


def _note_unknown(kind: str, predicted: set[str], true: Collection[str], note: str, notes: list[str]) -> None:
    if unknown := predicted.difference(true):
        if unknown == predicted:
            raise InputError(
                f"no predicted {kind} is in the truth ({_listed(unknown)}). Use the same names in both."
            )
        notes.append(f"{note}: {_listed(unknown)}")


def _as_segments(entries: Sequence[Entry], videos: Sequence[str], classes: Sequence[str]) -> Segments:
    video_index = {name: index for index, name in enumerate(videos)}
    class_index = {name: index for index, name in enumerate(classes)}
    rows = [
        (video_index[entry.video], class_index[entry.label], entry.start, entry.end, entry.score)
        for entry in entries
        if entry.label in class_index
    ]
    return Segments.from_rows(rows)


def compare(
    truth: Truth,
    predictions: Sequence[Entry],
    paths: tuple[Path, Path],
    thresholds: Sequence[float],
    subset: str | None = None,
    only: Sequence[str] = (),
) -> tuple[dict[str, np.ndarray], list[str]]:
    """Return each class's AP at each tIoU threshold, and notes on what the two files do not share.

    `paths` are the truth's and the predictions' files. `subset` defaults to the one that the predictions
    are for, and faults in other subsets are ignored. `only` restricts the classes.
    """
    fatal = [fault for fault, video in truth.faults.items() if video not in truth.videos or not truth.entries]
    Findings(fatal).stop_on_errors()
    if not truth.entries:
        raise InputError("there is no true instance to score against. Check the file.")
    notes: list[str] = []
    renamed = _unify_videos(truth, predictions, notes)
    subsets = _subsets(truth, renamed)
    subset = _choose_subset(subsets, predictions, subset)
    instances = [entry for entry in truth.entries if subsets[entry.video] == subset]
    predictions = [entry for entry in predictions if subsets.get(entry.video, subset) == subset]

    faults = [fault for fault, video in truth.faults.items() if subsets[renamed[video]] == subset]
    faults += [
        f"{entry.place}: {entry.reversed_message}." for entry in predictions if entry.end < entry.start
    ]
    Findings(faults).stop_on_errors()
    _resolve_label_ids(predictions, instances, notes)
    instances = _drop_reversed(instances, notes)
    durations = {renamed[name]: video.duration for name, video in truth.videos.items() if video.duration}
    notes += check_time_units({paths[0]: instances, paths[1]: predictions}, durations)

    names = _unify_labels(predictions, instances)
    if not names:
        raise InputError(f"the subset {subset!r} has no true instance. Choose another with --subset.")
    if absent := [name for name in only if name_key(name) not in names]:
        raise InputError(f"there is no true instance of {_listed(absent)}. Correct --classes.")
    classes = [names[key] for key in sorted({name_key(name) for name in only} or names)]

    videos, labels = {entry.video for entry in predictions}, {entry.label for entry in predictions}
    _note_unknown("video", videos, subsets, "predictions on videos with no truth count as false", notes)
    _note_unknown(
        "label", labels, names.values(), "predicted classes with no true instance are left out", notes
    )
    if unpredicted := set(classes) - labels:
        notes.append(f"classes with no prediction score 0: {_listed(unpredicted)}")

    order = sorted(videos | subsets.keys())
    true, predicted = _as_segments(instances, order, classes), _as_segments(predictions, order, classes)
    ap = average_precision(true, predicted, len(classes), thresholds)
    return dict(zip(classes, ap, strict=True)), notes
