"""Reads VIA 3's two CSV exports and its saved project. A label is the value of a segment's attribute."""

import json
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from pydantic import BaseModel, FiniteFloat

from mgca.data.documents import Document, validate
from mgca.data.formats.reading import POINT_EVENTS, Reading, each_document
from mgca.data.sheet import SEPARATORS, has_columns, read_sheet
from mgca.errors import InputError

NAME = "VIA's export"
_TIME_COLUMNS = {"start": "temporal_segment_start", "end": "temporal_segment_end"}
_UNSET_VALUES = ("", "_default", "default")  # VIA starts with a timeline called _DEFAULT.
_CHECKBOX_TYPE = 2


class _Attribute(BaseModel, coerce_numbers_to_str=True):
    aname: str
    type: int | None = None
    options: dict[str, str] = {}


class _Attributes(BaseModel):
    attribute: dict[str, _Attribute] = {}


class _Segment(BaseModel, coerce_numbers_to_str=True):
    vid: str = ""  # the id of its view
    files: list[str] = []
    z: list[FiniteFloat]  # its times
    av: dict[str, str]  # each attribute's id and value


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


def _parse_json(text: str, place: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        raise InputError(f"{place}: {text[:60]!r} is not JSON. Export the file again.") from None


def _csv_attributes(document: Document) -> dict[str, _Attribute]:
    """Parse the comment above the header that defines the attributes."""
    comment = re.search(r"(?im)^# ATTRIBUTES? = (.*)", document.text)
    if not comment:
        return {}
    place = f"{document}, ATTRIBUTE"
    content = _parse_json(comment[1].rstrip(SEPARATORS + " "), place)
    if isinstance(content, dict):  # Early versions give only the names.
        content |= {key: {"aname": value} for key, value in content.items() if isinstance(value, str)}
    return validate(_Attributes, {"attribute": content}, place, "VIA").attribute


def _csv_segments(document: Document, reading: Reading) -> dict[str, _Segment]:
    titles = {"z": "temporal_coordinates"} if has_columns(document, "temporal_coordinates") else _TIME_COLUMNS
    uncommented = replace(document, text=re.sub(r"(?im)^#(?! ?CSV_HEADER).*", "", document.text))
    sheet = read_sheet(uncommented, ["file_list", *titles, "metadata"], reading.findings, titles=titles)
    segments = {}
    for row in sheet.rows:
        place = sheet.place(row)
        with reading.findings.collecting():
            if "z" in row.cells:
                times = _parse_json(row.cells["z"], place)
            else:
                defined = [column for column in titles if row.cells[column].casefold() != "undefined"]
                times = [sheet.seconds(row, column) for column in defined]
            files = _parse_json(sheet.text(row, "file_list"), place)
            values = _parse_json(sheet.text(row, "metadata"), place)
            segments[place] = validate(_Segment, {"files": files, "z": times, "av": values}, place, "VIA")
    return segments


def _project_segments(document: Document, project: _Project) -> dict[str, _Segment]:
    for segment in project.metadata.values():
        file_ids = project.view[segment.vid].fid_list if segment.vid in project.view else []
        segment.files = [project.file[file_id].fname for file_id in file_ids if file_id in project.file]
    return {f"{document}, metadata {key}": segment for key, segment in project.metadata.items()}


def _attribute_values(segment: _Segment, attributes: Mapping[str, _Attribute]) -> dict[str, list[str]]:
    """Return each attribute's name and values, with an option's text in place of its id."""
    values = {}
    for key, value in segment.av.items():
        attribute = attributes.get(key) or _Attribute(aname=key)
        chosen = value.split(",") if attribute.type == _CHECKBOX_TYPE else [value]
        texts = [attribute.options.get(option, option) for option in chosen]
        texts = [text for text in texts if text.strip().casefold() not in _UNSET_VALUES]
        if texts:
            values[attribute.aname] = texts
    return values


@each_document
def read(document: Document, reading: Reading) -> None:
    if document.is_table:
        attributes, segments = _csv_attributes(document), _csv_segments(document, reading)
    else:
        project = validate(_Project, document.json, document, "VIA")
        attributes, segments = project.attribute, _project_segments(document, project)
    values_by_place = {}
    for place, segment in segments.items():
        if len(segment.z) < 2:
            reading.leave_out(POINT_EVENTS if segment.z else "remarks on a whole file", place)
        elif not segment.files:
            reading.findings.errors.append(f"{place} names no file. Export it again.")
        else:
            values_by_place[place] = _attribute_values(segment, attributes)
    names = sorted({name for values in values_by_place.values() for name in values})
    if len(names) > 1 and not reading.options.tiers:
        problem = f"is VIA's export, and any of these attributes could hold the labels: {', '.join(names)}"
        raise reading.missing_option(document, problem, "--tiers NAME")
    selected = [name for name in names if reading.selects_tier(name)]
    for place, values in values_by_place.items():
        segment = segments[place]
        labels = [label for name in selected for label in values.get(name, [])]
        for label in labels or [""]:
            reading.add(place, reading.register_path(segment.files[0]), label, min(segment.z), max(segment.z))
