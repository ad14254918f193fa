"""Which format a file or a folder is in, told from the content."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from types import ModuleType

from mgca.data.class_list import is_class_list
from mgca.data.documents import SUFFIXES, Document, documents_in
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
from mgca.data.formats.reading import Reading, convert_command
from mgca.data.links import walk_files
from mgca.data.sheet import has_columns, missing_columns
from mgca.errors import InputError
from mgca.limits import require_few_bytes

# Of a folder in several formats, the first is read.
_FORMATS = (elan, cvat, via, label_studio, activitynet, boris, charades, elan_text, thumos, table)
_OTHER_EXPORTS = {
    r"(?s)Observation id.*[\t,;]START[\t,;\n]": "BORIS's tabular events. Export the aggregated events",
    r'"(project_format_version|project_date)"': "a BORIS project. Export the aggregated events",
    r"annotation_id.*lead_time": "Label Studio's CSV. Export JSON",
}


def _format_of(document: Document, columns: Mapping[str, str]) -> ModuleType | None:
    if has_columns(document, *(columns.get(name, name) for name in table.COLUMNS)):
        return table
    return None if columns else next((one for one in _FORMATS if one.recognizes(document)), None)


def _unknown(document: Document, reading: Reading) -> Exception:
    for sign, advice in _OTHER_EXPORTS.items():
        if re.search(sign, document.text[:8192]) and not reading.options.columns:
            return InputError(f"{document} is {advice}.")
    if not document.text.strip():
        return InputError(f"{document} is empty. Give the file that holds the segments.")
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


def _documents(source: Path) -> Iterator[Document]:
    """A folder's files count together against the size limit. Excel marks an open file with `~$`."""
    if not source.is_dir():
        yield from documents_in(source)
    size = 0
    for path in walk_files(source):
        is_other = path.suffix.lower() not in SUFFIXES or is_class_list(path) or path.name.startswith("~$")
        for document in [] if is_other else documents_in(path):
            require_few_bytes(size := size + len(document.text), source)
            yield document


def recognize(reading: Reading) -> tuple[ModuleType, list[Document]]:
    """The format, and the documents in it. True segments come before detections, unless those are wanted."""
    ranked: dict[tuple[int, bool], list[Document]] = defaultdict(list)
    for document in _documents(reading.source):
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
                    return f"{path} is {own.NAME}. Run: {convert_command(source, folder / 'annotations.csv')}"
    return ""
