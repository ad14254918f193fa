"""The texts in a user's file: the file itself, each sheet of a workbook, or each member of a zip archive."""

import io
import json
import re
import zlib
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar
from xml.etree.ElementTree import Element, ParseError
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile

from defusedxml import DefusedXmlException  # type: ignore[import-untyped]
from defusedxml.ElementTree import fromstring  # type: ignore[import-untyped]
from pydantic import BaseModel, ValidationError

from mgca.data.workbook import worksheets
from mgca.errors import InputError, explain
from mgca.io.files import read_text
from mgca.limits import require_few_bytes

_TEXTS = (".csv", ".json", ".tsv", ".xml", ".eaf", ".txt")
SUFFIXES = (*_TEXTS, ".xlsx", ".zip")
_JSON, _XML = re.compile(r'\s*(\{\s*["}]|\[\s*[{\]])'), re.compile(r"\s*<(\?xml|!|[A-Za-z_]+[\s>])")
_Part = TypeVar("_Part", bound=BaseModel)


@dataclass(frozen=True)
class Document:
    path: Path
    text: str
    part: str = ""  # which sheet or member

    def __str__(self) -> str:
        return f"{self.path}, {self.part}" if self.part else str(self.path)

    @classmethod
    def of(cls, path: Path) -> "Document":
        return cls(path, read_text(path))

    @property
    def is_table(self) -> bool:
        return self.json is None and self.xml is None

    @cached_property
    def json(self) -> Any:
        """None if it is no JSON."""

        def without_repeats(pairs: list[tuple[str, object]]) -> dict[str, object]:
            if len(found := dict(pairs)) < len(pairs):
                [(name, _)] = Counter(key for key, _ in pairs).most_common(1)
                raise InputError(f"{self} lists {name!r} twice, and one would be lost. Keep one.")
            return found

        if self.path.suffix.lower() != ".json" and not _JSON.match(self.text):
            return None
        try:
            return json.loads(self.text, object_pairs_hook=without_repeats)
        except (ValueError, RecursionError) as error:
            raise InputError(f"{self} is not JSON ({error}). Correct it.") from None

    @cached_property
    def xml(self) -> Element | None:
        """None if it is no XML."""
        if self.path.suffix.lower() not in (".xml", ".eaf") and not _XML.match(self.text):
            return None
        try:
            return fromstring(self.text.lstrip(), forbid_dtd=True)
        except DefusedXmlException:
            raise InputError(f"{self} has a DOCTYPE, which could open other files. Remove it.") from None
        except ParseError as error:
            raise InputError(f"{self} is not XML ({error}). Correct it, or export it again.") from None


def parsed(layout: type[_Part], value: object, place: str, owner: str) -> _Part:
    try:
        return layout.model_validate(value)
    except ValidationError as error:
        raise InputError(f"{place} is not in {owner}'s layout. Correct this: {explain(error)}") from None


def _decoded(content: bytes) -> str:
    return io.TextIOWrapper(io.BytesIO(content), "utf-8-sig").read()


def _unzipped(path: Path) -> list[Document]:
    with ZipFile(path) as archive:
        is_workbook = "[Content_Types].xml" in archive.namelist()
        members = [
            one
            for one in archive.infolist()
            if is_workbook or (one.filename.lower().endswith(_TEXTS) and "/." not in f"/{one.filename}")
        ]
        require_few_bytes(sum(one.file_size for one in members), f"{path}, unzipped,")
        if any(one.compress_type not in (ZIP_STORED, ZIP_DEFLATED) for one in members):
            raise InputError(f"{path} is packed so that its size has no bound. Unpack it, or save it again.")
        if not is_workbook:
            contents = {one.filename: archive.open(one).read(one.file_size) for one in members}
            return [Document(path / name.lstrip("/"), _decoded(one)) for name, one in contents.items()]
    sheets = worksheets(path)
    return [Document(path, text, f"sheet {name}" * (len(sheets) > 1)) for name, text in sheets.items()]


def documents_in(path: Path) -> list[Document]:
    if path.suffix.lower() in (".xls", ".ods", ".numbers"):
        raise InputError(f"{path} is a kind of spreadsheet that is not read. Save it as .xlsx or CSV.")
    if path.suffix.lower() not in (".xlsx", ".xlsm", ".zip") or not path.is_file():
        return [Document.of(path)]
    try:
        return _unzipped(path)
    except (BadZipFile, EOFError, RuntimeError, UnicodeDecodeError, zlib.error) as error:
        raise InputError(
            f"{path} cannot be read ({error}). Save it again, whole and with no password."
        ) from None
