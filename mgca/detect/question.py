"""Reads and checks the class names that a user gives with `--classes`, directly or in .txt files."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Iterator
from os import PathLike
from pathlib import Path

from mgca.data.class_names import name_key, split_code, unquoted
from mgca.data.video_files import VIDEO_SUFFIXES
from mgca.errors import InputError
from mgca.io.files import read_text
from mgca.limits import require_few_classes

Classes = str | PathLike[str] | Iterable[str | PathLike[str]]
_FILE_SUFFIXES = (*VIDEO_SUFFIXES, ".csv", ".tsv", ".json", ".yaml", ".xlsx", ".safetensors")


def _read_names(path: Path, trained: Collection[str]) -> dict[int, str]:
    """Return the names in a .txt file, by line number.

    If every line starts with a code, as in `7 Archery`, the codes are dropped. They stay if they tell two
    names apart, if a line is a `trained` name as it stands, or if the only line is like `3 point shot`.
    """
    lines = {number: line for number, line in enumerate(read_text(path).splitlines(), 1) if name_key(line)}
    if not lines:
        raise InputError(f"{path} is empty. List a name on each line.")
    names = {number: pair[1] for number, line in lines.items() if (pair := split_code(line))}
    coded_lines = {name_key(lines[number]) for number in names}
    codes_are_needed = len(set(map(name_key, names.values()))) != len(coded_lines)
    if not codes_are_needed and coded_lines.isdisjoint(map(name_key, trained)):
        if len(names) == len(lines) and (len(names) > 1 or " " not in names[min(names)]):
            return names
        if len(names) > 1 and lines.keys() - names.keys() == {min(lines)}:
            raise InputError(
                f"{path}, line {min(lines)} has no number, unlike the others. Remove it if it is a title, or "
                "put quotes around the names that begin with a number."
            )
    return {number: unquoted(line.strip()) for number, line in lines.items()}


def _expand_files(classes: Classes, trained: Collection[str]) -> Iterator[tuple[str, str]]:
    """Yield (place, name) for each name. The place is a prefix for error messages."""
    for item in [classes] if isinstance(classes, str | PathLike) else classes:
        if not isinstance(item, str | PathLike):
            raise InputError(f"{item!r} is not a class name. Give text.")
        if str(item).lower().endswith(".txt"):
            for number, name in _read_names(Path(item), trained).items():
                yield f"{item}, line {number}: ", name
        elif str(item).lower().endswith(_FILE_SUFFIXES) or isinstance(item, PathLike):
            raise InputError(
                f"{item} is a file, not a name. Put videos before --classes, and names in a .txt file."
            )
        else:
            yield "", item


def _looks_like_list(text: str) -> bool:
    """Return whether `text` is several names, as in `run,jump`, and not a sentence with commas."""
    parts = re.split(r"[,;]", text)
    lacks_space = re.search(r"[,;][^\s\d]", text) is not None
    return "\t" in text or lacks_space or (len(parts) > 1 and all(len(part.split()) < 2 for part in parts))


def distinct_names(classes: Classes, trained: Collection[str]) -> list[str]:
    """Return the names in `classes`, without repeats. Only a `trained` name may look like a list."""
    names: dict[str, str] = {}
    for place, item in _expand_files(classes, trained):
        visible = "".join(character for character in item if unicodedata.category(character) != "Cf").strip()
        name = " ".join(visible.split())
        if _looks_like_list(visible) and name_key(name) not in map(name_key, trained):
            raise InputError(
                f"{place}{visible!r} looks like several names. Give each as its own argument or line."
            )
        if not name.isprintable():
            raise InputError(f"{place}{name!r} holds a control character. Remove it.")
        if name_key(name):
            names.setdefault(name_key(name), name)
    if not names:
        raise InputError("No class is named. Give at least one, such as 'golf swing'.")
    require_few_classes(len(names), "The names asked for")
    return list(names.values())
