"""Opens a user's file as text documents, and parses them as JSON or XML.

A plain file is one document. A zip archive has one for each member, and an Excel workbook has one for
each sheet, as CSV.
"""

import csv
import io
import json
import re
import warnings
import zlib
from collections import Counter
from contextlib import closing
from dataclasses import dataclass
from datetime import time, timedelta
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar
from xml.etree.ElementTree import Element, ParseError
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile

from defusedxml import DefusedXmlException  # type: ignore[import-untyped]
from defusedxml.ElementTree import fromstring  # type: ignore[import-untyped]
from pydantic import BaseModel, ValidationError

from mgca.errors import InputError, explain
from mgca.io.files import read_text
from mgca.limits import require_few_bytes

_TEXT_SUFFIXES = (".csv", ".json", ".tsv", ".xml", ".eaf", ".txt")
SUFFIXES = (*_TEXT_SUFFIXES, ".xlsx", ".zip")
_JSON_START = re.compile(r'\s*(\{\s*["}]|\[\s*[{\]])')
_XML_START = re.compile(r"\s*<(\?xml|!|[A-Za-z_]+[\s>])")
_MAX_ROWS = 2**20  # Excel's own limit
_MAX_COLUMNS = 1000  # Any further columns are ignored.
_Model = TypeVar("_Model", bound=BaseModel)


@dataclass(frozen=True)
class Document:
    path: Path
    text: str
    sheet: str = ""  # the sheet's name, in a workbook that has several

    def __str__(self) -> str:
        return f"{self.path}, sheet {self.sheet}" if self.sheet else str(self.path)

    @classmethod
    def from_file(cls, path: Path) -> "Document":
        return cls(path, read_text(path))

    @property
    def is_table(self) -> bool:
        return self.json is None and not self.xml.tag

    @cached_property
    def json(self) -> Any:
        """Return the parsed JSON, or None if the document is not JSON."""

        def refuse_duplicates(pairs: list[tuple[str, object]]) -> dict[str, object]:
            mapping = dict(pairs)
            if len(mapping) < len(pairs):
                [(name, _)] = Counter(key for key, _ in pairs).most_common(1)
                raise InputError(f"{self} lists {name!r} twice, and one would be lost. Keep one.")
            return mapping

        if self.path.suffix.lower() != ".json" and not _JSON_START.match(self.text):
            return None
        try:
            return json.loads(self.text, object_pairs_hook=refuse_duplicates)
        except (ValueError, RecursionError) as error:
            raise InputError(f"{self} is not JSON ({error}). Correct it.") from None

    @cached_property
    def xml(self) -> Element:
        """Return the root element, or an element with an empty tag if the document is not XML."""
        if self.path.suffix.lower() not in (".xml", ".eaf") and not _XML_START.match(self.text):
            return Element("")
        try:
            return fromstring(self.text.lstrip(), forbid_dtd=True)
        except DefusedXmlException:
            raise InputError(f"{self} has a DOCTYPE, which could open other files. Remove it.") from None
        except ParseError as error:
            raise InputError(f"{self} is not XML ({error}). Correct it, or export it again.") from None


def validate(model: type[_Model], value: object, place: object, tool: str) -> _Model:
    """Validate a piece of JSON against the model of what `tool` writes."""
    try:
        return model.model_validate(value)
    except ValidationError as error:
        raise InputError(f"{place} is not in {tool}'s layout. Correct this: {explain(error)}") from None


def _cell_text(cell: Any) -> str:
    """Return a workbook cell as text. A time is written as Excel shows it."""
    value = cell.value
    if isinstance(value, time):
        value = timedelta(0, value.second, value.microsecond, minutes=value.minute, hours=value.hour)
    if not isinstance(value, timedelta):
        return "" if value is None else " ".join(str(value).splitlines())
    minutes, seconds = divmod(round(value.total_seconds(), 3), 60)
    clock = f"{minutes // 60:.0f}:{minutes % 60:02.0f}"
    # Excel stores a typed 1:05 as hours and minutes, but shows it as it was typed. It shows a typed 24:10
    # as 24:10:00, which cannot mean hours, because no video is that long.
    has_seconds = seconds or ("s" in cell.number_format.lower() and value.days < 1)
    return f"{clock}:{seconds:06.3f}" if has_seconds else clock


def _read_workbook(path: Path) -> list[Document]:
    """Return each visible sheet that is not empty as CSV, with one line for each row."""
    from openpyxl import load_workbook  # type: ignore[import-untyped]

    texts, size = {}, 0
    try:
        with (
            warnings.catch_warnings(action="ignore"),  # openpyxl warns about styles and extensions.
            closing(load_workbook(path, read_only=True, data_only=True, keep_links=False)) as book,
        ):
            for sheet in book.worksheets:
                if sheet.sheet_state != "visible":
                    continue
                sheet.reset_dimensions()  # Some programs state them wrongly.
                text = io.StringIO()
                writer = csv.writer(text, lineterminator="\n")
                for number, row in enumerate(sheet.rows):
                    if number == _MAX_ROWS:
                        raise ValueError(f"it has more than {_MAX_ROWS:,} rows")
                    size += writer.writerow(map(_cell_text, row[:_MAX_COLUMNS])) + len(row)
                    require_few_bytes(size, f"{path}, as text,")
                if text.getvalue().strip(',"\n'):
                    texts[sheet.title] = text.getvalue()
    except (InputError, MemoryError):
        raise
    except Exception as error:  # openpyxl raises errors of any kind on a damaged file.
        raise InputError(f"{path} cannot be read ({error}). Save it again as .xlsx or CSV.") from None
    return [Document(path, text, name if len(texts) > 1 else "") for name, text in texts.items()]


def _read_zip(path: Path, archive: ZipFile) -> list[Document]:
    members = archive.infolist()
    is_workbook = "[Content_Types].xml" in archive.namelist()
    if not is_workbook:
        visible = [member for member in members if "/." not in f"/{member.filename}"]
        members = [member for member in visible if member.filename.lower().endswith(_TEXT_SUFFIXES)]
    require_few_bytes(sum(member.file_size for member in members), f"{path}, unzipped,")
    if any(member.compress_type not in (ZIP_STORED, ZIP_DEFLATED) for member in members):
        raise InputError(f"{path} uses a compression that is not supported. Unpack it, or save it again.")
    if is_workbook:
        return _read_workbook(path)
    documents = []
    for member in members:
        content = io.BytesIO(archive.open(member).read(member.file_size))
        text = io.TextIOWrapper(content, "utf-8-sig").read()
        documents.append(Document(path / member.filename.lstrip("/"), text))
    return documents


def open_documents(path: Path) -> list[Document]:
    if path.suffix.lower() in (".xls", ".ods", ".numbers"):
        raise InputError(f"{path} is a kind of spreadsheet that is not supported. Save it as .xlsx or CSV.")
    if path.suffix.lower() not in (".xlsx", ".xlsm", ".zip") or not path.is_file():
        return [Document.from_file(path)]
    try:
        with ZipFile(path) as archive:
            return _read_zip(path, archive)
    except (BadZipFile, EOFError, RuntimeError, UnicodeDecodeError, zlib.error) as error:
        raise InputError(f"{path} cannot be read ({error}). Save it again, with no password.") from None
