"""VIA 3: its two CSV exports, and its saved project. A label is the value of a segment's attribute."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from pydantic import BaseModel, FiniteFloat

from mgca.data.documents import Document, parsed
from mgca.data.formats.reading import POINT, Reading
from mgca.data.sheet import SEPARATORS, Row, Sheet, has_columns, read_sheet
from mgca.errors import InputError

NAME = "VIA's export"
_SPAN = {"start": "temporal_segment_start", "end": "temporal_segment_end"}
_UNSET = ("", "_default", "default")  # the timeline that VIA starts with
_CHECKBOX = 2


class _Attribute(BaseModel, coerce_numbers_to_str=True):
    aname: str
    type: int | None = None
    options: dict[str, str] = {}


class _Attributes(BaseModel):
    attribute: dict[str, _Attribute] = {}


class _Segment(BaseModel, coerce_numbers_to_str=True):
    vid: str = ""
    files: list[str] = []
    z: list[FiniteFloat]
    av: dict[str, str]


class _File(BaseModel):
    fname: str


class _View(BaseModel, coerce_numbers_to_str=True):
    fid_list: list[str]


class _Project(_Attributes):
    file: dict[str, _File]
    view: dict[str, _View]
    metadata: dict[str, _Segment]


def recognizes(document: Document) -> bool:
    if isinstance(document.json, dict):
        return {"file", "view", "metadata"} <= document.json.keys()
    return has_columns(document, "file_list", "metadata")


def _json(text: str, place: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        raise InputError(f"{place}: {text[:60]!r} is not JSON. Export the file again.") from None


def _stated_attributes(document: Document) -> dict[str, _Attribute]:
    """From a comment above the header."""
    if not (line := re.search(r"(?im)^# ATTRIBUTES? = (.*)", document.text)):
        return {}
    text, place = line[1].rstrip(SEPARATORS + " "), f"{document}, ATTRIBUTE"
    found = _json(text, place)
    if isinstance(found, dict):  # early versions give only the names
        found = {key: {"aname": one} if isinstance(one, str) else one for key, one in found.items()}
    return parsed(_Attributes, {"attribute": found}, place, "VIA").attribute


def _of_row(sheet: Sheet, row: Row) -> _Segment:
    place = sheet.place(row)
    if "z" in row.cells:
        times = _json(row.cells["z"], place)
    else:
        times = [sheet.seconds(row, end) for end in _SPAN if row.cells[end].casefold() != "undefined"]
    files, values = (_json(sheet.text(row, column), place) for column in ("file_list", "metadata"))
    return parsed(_Segment, {"files": files, "z": times, "av": values}, place, "VIA")


def _rows(document: Document, reading: Reading) -> Iterator[tuple[str, _Segment]]:
    titles = {"z": "temporal_coordinates"} if has_columns(document, "temporal_coordinates") else _SPAN
    table = replace(document, text=re.sub(r"(?im)^#(?! ?CSV_HEADER).*", "", document.text))
    sheet = read_sheet(table, ["file_list", *titles, "metadata"], reading.findings, titles=titles)
    for row in sheet.rows:
        with reading.findings.collecting():
            yield sheet.place(row), _of_row(sheet, row)


def _saved(document: Document, project: _Project) -> Iterator[tuple[str, _Segment]]:
    for key, one in project.metadata.items():
        ids = project.view[one.vid].fid_list if one.vid in project.view else []
        files = [project.file[file].fname for file in ids if file in project.file]
        yield f"{document}, metadata {key}", one.model_copy(update={"files": files})


def _values(segment: _Segment, attributes: Mapping[str, _Attribute]) -> dict[str, list[str]]:
    """Each attribute's, in words."""
    found = {}
    for key, value in segment.av.items():
        attribute = attributes.get(key) or _Attribute(aname=key)
        chosen = value.split(",") if attribute.type == _CHECKBOX else [value]
        words = [attribute.options.get(one, one) for one in chosen]
        if words := [one for one in words if one.strip().casefold() not in _UNSET]:
            found[attribute.aname] = words
    return found


def read(document: Document, reading: Reading) -> None:
    if document.is_table:
        attributes, segments = _stated_attributes(document), list(_rows(document, reading))
    else:
        project = parsed(_Project, document.json, str(document), "VIA")
        attributes, segments = project.attribute, list(_saved(document, project))
    timed = []
    for place, one in segments:
        if len(one.z) < 2:
            reading.leave_out(POINT if one.z else "remarks on a whole file", place)
        elif not one.files:
            reading.findings.errors.append(f"{place} names no file. Export it again.")
        else:
            timed.append((place, one, _values(one, attributes)))
    names = sorted({name for *_, values in timed for name in values})
    if len(names) > 1 and not reading.options.tiers:
        problem = f"is VIA's, and any of these attributes could hold the labels: {', '.join(names)}"
        raise reading.needs(document, problem, "--tiers NAME")
    taken = [name for name in names if reading.takes_tier(name)]
    for place, one, values in timed:
        for label in [label for name in taken for label in values.get(name, [])] or [""]:
            reading.add(place, reading.video_at(one.files[0]), label, min(one.z), max(one.z))
