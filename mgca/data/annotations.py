"""Labelled segments from a file or a folder in any format: true instances, or a detector's predictions."""

import re
import shlex
from collections import defaultdict
from collections.abc import Collection, Mapping
from contextlib import nullcontext, suppress
from dataclasses import replace
from pathlib import Path
from types import ModuleType

from mgca.data.class_list import code_key, is_class_list, lists_in, names_of_codes
from mgca.data.documents import SUFFIXES, Document, documents_in
from mgca.data.entries import Entry, Truth
from mgca.data.findings import Findings, first_few
from mgca.data.formats import (
    activitynet,
    boris,
    charades,
    cvat,
    elan,
    elan_text,
    label_studio,
    table,
    thumos,
    via,
)
from mgca.data.formats.reading import NeedsOption, Options, Reading
from mgca.data.links import walk_files
from mgca.data.names import is_class, name_key
from mgca.data.sheet import has_columns, missing_columns
from mgca.errors import InputError
from mgca.limits import require_few_bytes

# Of a folder in several formats, the first is read.
_FORMATS = (elan, cvat, via, label_studio, activitynet, boris, charades, elan_text, thumos, table)
FOLDERS = ("annotations", "annotation")  # in a dataset, with a file for each video or class
_OTHER_EXPORTS = {
    r"(?is)observation id.*\bSTART\b": "BORIS's tabular events. In BORIS, export the aggregated events",
    r'"project_format_version"': "a BORIS project. In BORIS, export the aggregated events",
    r"annotation_id.*lead_time": "Label Studio's CSV. In Label Studio, export JSON",
}


def _format_of(document: Document, columns: Mapping[str, str]) -> ModuleType | None:
    if has_columns(document, *(columns.get(name, name) for name in table.COLUMNS)):
        return table
    return None if columns else next((one for one in _FORMATS if one.recognizes(document)), None)


def _unknown(document: Document, reading: Reading) -> Exception:
    for sign, advice in _OTHER_EXPORTS.items():
        if re.search(sign, document.text[:8192]) and not reading.options.columns:
            return InputError(f"{document} is {advice}.")
    if not document.is_table:
        return InputError(
            f"{document} is not in ActivityNet's layout, with `database` or `results`, nor in a labelling "
            "tool's. docs/datasets.md lists the formats."
        )
    names = [*table.COLUMNS, *["score"] * bool(reading.scores)]
    titles = [reading.options.columns.get(name, name) for name in names]
    problem = f"has no {', '.join(missing_columns(document, titles))} column"
    if reading.options.columns:
        return InputError(f"{document} {problem}. Correct --columns.")
    problem += f", and is in no other known format. Give it the header {','.join(names)}, or name its columns"
    return reading.needs(document, problem, f"--columns {','.join(f'{name}=COLUMN' for name in names)}")


def _files(source: Path, skipped: Collection[Path]) -> list[Path]:
    if not source.is_dir():
        return [source]
    found = [
        path
        for path in walk_files(source)
        if path.suffix.lower() in SUFFIXES and not is_class_list(path) and not path.name.startswith("~$")
    ]
    require_few_bytes(sum(path.stat().st_size for path in found), source)
    return [path for path in found if not any(map(path.samefile, skipped))]


def _chosen(reading: Reading, skipped: Collection[Path]) -> tuple[ModuleType, list[Document]]:
    """The format, and the documents in it. True segments come before detections, unless those are wanted."""
    ranked: dict[tuple[int, bool], list[Document]] = defaultdict(list)
    for document in (one for path in _files(reading.source, skipped) for one in documents_in(path)):
        own = _format_of(document, reading.options.columns)
        is_run = own is thumos and thumos.holds_detections(document)
        ranked[(*_FORMATS, None).index(own), is_run != bool(reading.scores)].append(document)
    if not ranked:
        raise InputError(f"{reading.source} holds no annotations. docs/datasets.md lists the formats.")
    rank, _ = best = min(ranked)
    documents = ranked.pop(best)
    if rank == len(_FORMATS):
        raise _unknown(documents[0], reading)
    if others := [str(one) for own in ranked.values() for one in own if one.text.strip()]:
        reading.findings.warnings.append(
            f"{reading.source} is read as {_FORMATS[rank].NAME}, so these are passed over: "
            + "; ".join(first_few(others, 5))
        )
    return _FORMATS[rank], documents


def convertible_in(folder: Path) -> str:
    """Advice on the first file there that is a labelling tool's or a benchmark's, if any is."""
    for path in sorted(folder.glob("*"))[:100]:
        with suppress(InputError, OSError):
            for document in documents_in(path) if path.suffix.lower() in SUFFIXES else []:
                if (own := _format_of(document, {})) and own is not table:
                    source = folder if own in (elan, elan_text, thumos) else path  # a file for each part
                    command = shlex.join(
                        ["mgca", "convert", str(source), "-o", str(folder / "annotations.csv")]
                    )
                    return f"{path} is {own.NAME}. Run: {command}"
    return ""


def _with_names(reading: Reading, described: Collection[str]) -> list[Entry]:
    """Labels that are codes take their names from a list, and those that it names take their codes."""
    given, entries = reading.options.classes, reading.truth.entries
    if reading.scores and reading.format != thumos.NAME:  # the truth may have no names to match them
        return entries
    folders = {path.parent for path in reading.files}
    if reading.source.name.casefold() in FOLDERS:
        folders.add(reading.source.parent)
    lists = [given] if given else sorted({path for folder in folders for path in lists_in(folder)})
    names = names_of_codes(lists)
    reading.files += lists
    if given and not names:
        raise InputError(f"{given} gives no codes. Write a code and a name on each line: 7 BaseballPitch")
    codes = {name_key(name): code for code, name in names.items()}
    found = {
        label: (names[code_key(label)], label)
        if code_key(label) in names
        else (label, codes.get(name_key(label)))
        for label in ({one.label for one in entries} if names else ())
        if name_key(label) not in described
    }
    if renamed := [label for label, (name, _) in found.items() if name != label]:
        reading.findings.warnings.append(f"{lists[0]}: {len(renamed)} codes take their names from this list.")
    return [
        replace(one, label=found[one.label][0], label_id=one.label_id or found[one.label][1])
        if one.label in found
        else one
        for one in entries
    ]


def read_source(reading: Reading, described: Collection[str] = (), skipped: Collection[Path] = ()) -> Truth:
    """Faulty rows go to its findings. The codes whose keys are `described` stay as they are."""
    try:
        own, documents = _chosen(reading, skipped)
        reading.format, reading.files = own.NAME, list(dict.fromkeys(one.path for one in documents))
        for document in documents:
            with reading.findings.collecting() if len(documents) > 1 else nullcontext():
                own.read(document, reading)
    except NeedsOption as error:
        raise InputError(str(error)) from None
    if reading.scores is not None and reading.is_scored != reading.scores and reading.truth.entries:
        has = "detections, not true segments" if reading.is_scored else "no scores, so no detections"
        raise InputError(f"{reading.source} ({own.NAME}) holds {has}. Give another file.")
    reading.name_videos()
    reading.findings.warnings += reading.omissions()
    truth, entries = reading.truth, _with_names(reading, described)
    others = (
        set() if reading.scores else {label for label in {e.label for e in entries} if not is_class(label)}
    )
    if others:
        reading.findings.warnings.append(
            f"{reading.source}: {min(others)} is no class, as in THUMOS'14, so its segments are left out. "
            "Rename it if it is one."
        )
    empty = truth.videos.keys() - {one.video for one in entries}
    return replace(truth, entries=[one for one in entries if one.label not in others], empty=empty)


def read_truth(
    path: Path, findings: Findings, videos: Path | None = None, described: Collection[str] = ()
) -> Truth:
    return read_source(Reading(path, Options(videos=videos), findings, scores=False), described)


def read_predictions(path: Path, findings: Findings) -> list[Entry]:
    return read_source(Reading(path, findings=findings, scores=True)).entries
