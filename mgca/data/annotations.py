"""Labelled segments from a file or a folder in any format: true instances, or a detector's predictions."""

from collections.abc import Collection
from contextlib import nullcontext, suppress
from dataclasses import replace
from pathlib import Path

from mgca.data.class_list import code_key, lists_in, names_of_codes
from mgca.data.entries import Entry, Truth
from mgca.data.findings import Findings
from mgca.data.formats import cvat, thumos
from mgca.data.formats.reading import NeedsOption, Options, Reading
from mgca.data.formats.recognition import recognize
from mgca.data.names import is_class, is_code, name_key
from mgca.errors import InputError

FOLDERS = ("annotations", "annotation")  # in a dataset, with a file for each video or class


def _class_lists(reading: Reading) -> list[Path]:
    if reading.options.classes:
        return [reading.options.classes]
    if reading.scores and reading.format != thumos.NAME:  # the truth may have only the codes
        return []
    folders = {path.parent for path in reading.files}
    folders |= {reading.source.parent} if reading.source.name.casefold() in FOLDERS else set()
    return sorted({path for folder in folders for path in lists_in(folder)})


def _with_names(reading: Reading, kept: Collection[str]) -> list[Entry]:
    """Labels that are codes take their names from a list, and those that it names take their codes."""
    entries, lists, given = reading.truth.entries, _class_lists(reading), reading.options.classes
    labels, names = {one.label for one in entries}, {}
    with nullcontext() if given or any(map(is_code, labels)) else suppress(InputError):  # it may be any list
        names = names_of_codes(lists)
    if given and not names:
        raise InputError(f"{given} gives no codes. Write a code and a name on each line: 7 BaseballPitch")
    reading.files += lists
    codes, found = {name_key(name): code for code, name in names.items()}, {}
    for label in labels:
        if name_key(label) in codes:
            found[label] = label, codes[name_key(label)]
        elif code_key(label) in names and name_key(label) not in kept:
            found[label] = names[code_key(label)], label
    if count := sum(name != label for label, (name, _) in found.items()):
        reading.findings.warnings.append(
            f"{lists[0]}: labels take their names from this list ({count} in all)."
        )
    for one in entries:
        if one.label in found:
            one.label, one.label_id = found[one.label][0], one.label_id or found[one.label][1]
    return entries


def _require_text(reading: Reading) -> None:
    """An escape in JSON can hold half a character, and a file's name bytes that are none."""
    entries = reading.truth.entries
    for name in (*reading.truth.videos, *{one.label for one in entries}, *{one.label_id for one in entries}):
        try:
            (name or "").encode()
        except UnicodeEncodeError:
            raise InputError(f"{reading.source}: the name {name!r} is not Unicode text. Rename it.") from None


def read_source(reading: Reading, kept: Collection[str] = ()) -> Truth:
    """Faulty rows go to its findings. The codes whose keys are `kept` take no names."""
    try:
        own, documents = recognize(reading)
        reading.format, reading.files = own.NAME, list(dict.fromkeys(one.path for one in documents))
        if own is cvat:  # the jobs of one video lie in several files
            cvat.read_together(documents, reading)
        else:
            for document in documents:
                with reading.findings.collecting() if len(documents) > 1 else nullcontext():
                    own.read(document, reading)
    except NeedsOption as error:
        raise InputError(str(error)) from None
    if reading.scores is not None and reading.is_scored != reading.scores and reading.truth.entries:
        has = "detections, not true segments" if reading.is_scored else "no scores, so no detections"
        raise InputError(f"{reading.source} ({own.NAME}) holds {has}. Give another file.")
    reading.name_videos()
    _require_text(reading)
    reading.findings.warnings += reading.omissions()
    truth, entries = reading.truth, _with_names(reading, kept)
    others = {label for label in {one.label for one in entries} if not (reading.scores or is_class(label))}
    if others:
        reading.findings.warnings.append(
            f"{reading.source}: {min(others)} is no class, as in THUMOS'14, so its segments are left out. "
            "Rename it if it is one."
        )
    empty = truth.videos.keys() - {one.video for one in entries}
    return replace(truth, entries=[one for one in entries if one.label not in others], empty=empty)


def read_truth(
    path: Path, findings: Findings, videos: Path | None = None, kept: Collection[str] = ()
) -> Truth:
    return read_source(Reading(path, Options(videos=videos), findings, scores=False), kept)


def read_predictions(path: Path, findings: Findings) -> list[Entry]:
    return read_source(Reading(path, findings=findings, scores=True)).entries
