"""Read true instances or a detector's predictions from a file or folder in any supported format.

This module also finds a dataset's annotation file, and reads its class descriptions.
"""

from collections.abc import Collection
from contextlib import nullcontext, suppress
from dataclasses import replace
from pathlib import Path

from mgca.config.sources import Layout
from mgca.data.class_names import code_key, find_class_lists, is_class, is_code, name_key, read_class_lists
from mgca.data.documents import SUFFIXES, Document
from mgca.data.findings import Findings
from mgca.data.formats import thumos
from mgca.data.formats.reading import Options, Reading
from mgca.data.formats.recognition import read_documents
from mgca.data.ground_truth import Entry, Truth
from mgca.data.sheet import read_sheet
from mgca.errors import InputError
from mgca.io.files import find_ignoring_case, read_text

_ANNOTATION_FOLDERS = ("annotations", "annotation")  # Such a folder has a file for each video or class.


def _class_lists(reading: Reading) -> list[Path]:
    if reading.options.classes:
        return [reading.options.classes]
    if reading.expects_scores and reading.format != thumos.NAME:  # The ground truth may have only the codes.
        return []
    folders = {path.parent for path in reading.files}
    if reading.source.name.casefold() in _ANNOTATION_FOLDERS:
        folders.add(reading.source.parent)
    return sorted({path for folder in folders for path in find_class_lists(folder)})


def _apply_class_lists(reading: Reading, kept_codes: Collection[str]) -> None:
    """Replace labels that are codes by their names in a class list, and record each listed label's code."""
    lists, chosen = _class_lists(reading), reading.options.classes
    labels, names = {entry.label for entry in reading.truth.entries}, {}
    # A list that merely lies beside the annotations may be faulty, as long as no label needs it.
    with nullcontext() if chosen or any(map(is_code, labels)) else suppress(InputError):
        names = read_class_lists(lists)
    if chosen and not names:
        raise InputError(f"{chosen} gives no codes. Write a code and a name on each line: 7 BaseballPitch")
    reading.files += lists

    codes, name_and_code = {name_key(name): code for code, name in names.items()}, {}
    for label in labels:
        if name_key(label) in codes:
            name_and_code[label] = label, codes[name_key(label)]
        elif code_key(label) in names and name_key(label) not in kept_codes:
            name_and_code[label] = names[code_key(label)], label
    if renamed := sum(name != label for label, (name, _) in name_and_code.items()):
        reading.findings.warnings.append(
            f"{lists[0]}: labels take their names from this list ({renamed} in all)."
        )
    for entry in reading.truth.entries:
        if entry.label in name_and_code:
            entry.label, code = name_and_code[entry.label]
            entry.label_id = entry.label_id or code


def _require_unicode(reading: Reading) -> None:
    """Refuse names with lone surrogates, which a JSON escape or an undecodable file name can produce."""
    labels = {name for entry in reading.truth.entries for name in (entry.label, entry.label_id) if name}
    for name in (*reading.truth.videos, *labels):
        try:
            name.encode()
        except UnicodeEncodeError:
            raise InputError(f"{reading.source}: the name {name!r} is not Unicode text. Rename it.") from None


def read_source(reading: Reading, kept_codes: Collection[str] = ()) -> Truth:
    """Read `reading.source`, and record its faulty rows in `reading.findings`.

    A label whose `name_key` is in `kept_codes` is not replaced by a name from a class list.
    """
    read_documents(reading)
    if (
        reading.expects_scores is not None
        and reading.is_scored != reading.expects_scores
        and reading.truth.entries
    ):
        content = "detections, not true segments" if reading.is_scored else "no scores, so no detections"
        raise InputError(f"{reading.source} ({reading.format}) holds {content}. Give another file.")
    reading.shorten_video_names()
    _require_unicode(reading)
    reading.findings.warnings += reading.pop_omissions()
    _apply_class_lists(reading, kept_codes)

    truth = reading.truth
    labels = {entry.label for entry in truth.entries}
    ignored = {label for label in labels if not (reading.expects_scores or is_class(label))}
    if ignored:
        reading.findings.warnings.append(
            f"{reading.source}: {min(ignored)} is not a class, as in THUMOS'14, so its segments are left "
            "out. Rename it if it is a class."
        )
    empty = truth.videos.keys() - {entry.video for entry in truth.entries}
    return replace(
        truth, entries=[entry for entry in truth.entries if entry.label not in ignored], empty=empty
    )


def read_truth(
    path: Path, findings: Findings, videos: Path | None = None, kept_codes: Collection[str] = ()
) -> Truth:
    return read_source(Reading(path, Options(videos=videos), findings, expects_scores=False), kept_codes)


def read_predictions(path: Path, findings: Findings) -> list[Entry]:
    return read_source(Reading(path, findings=findings, expects_scores=True)).entries


def _annotation_files(root: Path) -> list[Path]:
    """Return the annotation files and folders in a dataset's folder, in order of preference."""
    names = [*(f"annotations{suffix}" for suffix in SUFFIXES), *_ANNOTATION_FOLDERS]
    return list(filter(Path.exists, (find_ignoring_case(root, name) for name in names)))


def annotation_file(root: Path, layout: Layout) -> Path:
    """Return the path of a dataset's annotations.

    annotations.csv wins over a tool's export, from which it was probably converted, but not over a JSON file
    in ActivityNet's layout.
    """
    if layout.annotations:
        return root / layout.annotations
    first, *others = _annotation_files(root) or [root / "annotations.csv"]
    if others and others[0].suffix.lower() == ".json" and '"database"' in read_text(others[0]):
        raise InputError(
            f"{root} has two annotation files. Remove one, or name one as `annotations` in params.yaml."
        )
    return first


def read_annotations(root: Path, layout: Layout, described: Collection[str], findings: Findings) -> Truth:
    """Read a dataset's annotations. `described` holds the `name_key` of each class in its classes.csv."""
    path, others = annotation_file(root, layout), _annotation_files(root)[1:]
    if others and not layout.annotations:
        findings.warnings.append(f"{path} is read, and not {' or '.join(map(str, others))}.")
    return read_truth(path, findings, root / layout.videos, {*described, *map(name_key, layout.skip_labels)})


def read_descriptions(path: Path, findings: Findings) -> dict[str, tuple[str, str]]:
    """Read a table like classes.csv, if it exists. Map each `name_key` to the label and its description."""
    classes: dict[str, tuple[str, str]] = {}
    if path.exists():
        with findings.collecting():
            sheet = read_sheet(Document.from_file(path), ["label"], findings, ["description"])
            for row in sheet.rows:
                with findings.collecting():
                    label, description = sheet.text(row, "label"), row.cells.get("description", "")
                    if classes.setdefault(name_key(label), (label, description))[1] != description:
                        raise sheet.error(row, f"{label} has another description above. Keep one.")
    return {key: pair for key, pair in classes.items() if is_class(key)}
