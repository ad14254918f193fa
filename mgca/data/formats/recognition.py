"""Tells from its content which format a file or a folder is in, and runs that format's reader."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from types import ModuleType

from mgca.data.class_names import is_class_list
from mgca.data.documents import SUFFIXES, Document, open_documents
from mgca.data.findings import first_few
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
from mgca.data.formats.reading import MissingOption, Reading, convert_command
from mgca.data.sheet import has_columns, missing_columns
from mgca.errors import InputError
from mgca.io.files import walk_files
from mgca.limits import require_few_bytes

# If a folder holds several formats, the earliest in this list is read.
_FORMATS = (elan, cvat, via, label_studio, activitynet, boris, charades, elan_text, thumos, table)
_UNSUPPORTED_EXPORTS = {
    r"(?s)Observation id.*[\t,;]START[\t,;\n]": "BORIS's tabular events. Export the aggregated events",
    r'"(project_format_version|project_date)"': "a BORIS project. Export the aggregated events",
    r"annotation_id.*lead_time": "Label Studio's CSV. Export JSON",
}


def _detect_format(document: Document, columns: Mapping[str, str]) -> ModuleType | None:
    if has_columns(document, *(columns.get(name, name) for name in table.COLUMNS)):
        return table
    if columns:
        return None
    return next((reader for reader in _FORMATS if reader.recognizes(document)), None)


def _unknown_format_error(document: Document, reading: Reading) -> Exception:
    columns = reading.options.columns
    for pattern, advice in _UNSUPPORTED_EXPORTS.items():
        if re.search(pattern, document.text[:8192]) and not columns:
            return InputError(f"{document} is {advice}.")
    if not document.text.strip():
        return InputError(f"{document} is empty. Give the file that holds the segments.")
    if not document.is_table:
        return InputError(
            f"{document} is not in ActivityNet's layout, with `database` or `results`, nor in a labelling "
            "tool's. docs/datasets.md lists the formats."
        )
    names = [*table.COLUMNS, "score"] if reading.expects_scores else table.COLUMNS
    missing = missing_columns(document, [columns.get(name, name) for name in names])
    problem = f"has no {', '.join(missing)} column"
    if columns:
        return InputError(f"{document} {problem}. Correct --columns.")
    problem += f", and is in no other known format. Give it the header {','.join(names)}, or name its columns"
    pairs = ",".join(f"{name}=COLUMN" for name in names)
    return reading.missing_option(document, problem, f"--columns {pairs}")


def _source_documents(source: Path) -> Iterator[Document]:
    """Yield the documents of a file or a folder. A folder's files count together against the size limit."""
    if not source.is_dir():
        yield from open_documents(source)
    size = 0
    for path in walk_files(source):
        is_excel_lock = path.name.startswith("~$")
        if path.suffix.lower() in SUFFIXES and not is_class_list(path) and not is_excel_lock:
            for document in open_documents(path):
                size += len(document.text)
                require_few_bytes(size, source)
                yield document


def _choose_format(reading: Reading) -> tuple[ModuleType, list[Document]]:
    """Return the reader to use and its documents, and warn about the other documents."""
    by_rank: dict[tuple[int, bool], list[Document]] = defaultdict(list)
    for document in _source_documents(reading.source):
        reader = _detect_format(document, reading.options.columns)
        rank = _FORMATS.index(reader) if reader else len(_FORMATS)
        # A THUMOS'14 folder may hold both ground truth and detections. The kind that is wanted comes first.
        is_scored = reader is thumos and thumos.holds_detections(document)
        by_rank[rank, is_scored != bool(reading.expects_scores)].append(document)
    if not by_rank:
        raise InputError(f"{reading.source} holds no annotations. docs/datasets.md lists the formats.")
    best = min(by_rank)
    rank, documents = best[0], by_rank.pop(best)
    if rank == len(_FORMATS):
        raise _unknown_format_error(documents[0], reading)
    skipped = [str(document) for group in by_rank.values() for document in group if document.text.strip()]
    if skipped:
        reading.findings.warnings.append(
            f"{reading.source} is read as {_FORMATS[rank].NAME}, so these are skipped: "
            + "; ".join(first_few(skipped, 5))
        )
    return _FORMATS[rank], documents


def read_documents(reading: Reading) -> None:
    """Read the segments of `reading.source` into `reading`."""
    try:
        reader, documents = _choose_format(reading)
        reading.format = reader.NAME
        reading.files = list(dict.fromkeys(document.path for document in documents))
        reader.read(documents, reading)
    except MissingOption as error:
        raise InputError(str(error)) from None


def conversion_advice(folder: Path) -> str:
    """Return how to convert the first labelling tool's or benchmark's file in the folder, if there is one."""
    for path in sorted(folder.glob("*"))[:100]:
        if path.suffix.lower() not in SUFFIXES:
            continue
        with suppress(InputError, OSError):
            for document in open_documents(path):
                reader = _detect_format(document, {})
                if reader and reader is not table:
                    # These formats have a file for each video or class.
                    source = folder if reader in (elan, elan_text, thumos) else path
                    command = convert_command(source, folder / "annotations.csv")
                    return f"{path} is {reader.NAME}. Run: {command}"
    return ""
