"""The names that a user asks about."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Iterator
from os import PathLike
from pathlib import Path

from mgca.data.class_list import split_code, unquoted
from mgca.data.names import VIDEO_SUFFIXES, name_key
from mgca.errors import InputError
from mgca.io.files import read_text
from mgca.limits import require_few_classes

Classes = str | PathLike[str] | Iterable[str | PathLike[str]]
_FILES = (*VIDEO_SUFFIXES, ".csv", ".tsv", ".json", ".yaml", ".xlsx", ".safetensors")


def _listed(path: Path, trained: Collection[str]) -> dict[int, str]:
    """By line. Codes before the names are dropped if every line has one, unless they tell two names apart.

    A lone `3 point shot` keeps its number too.
    """
    lines = {number: line for number, line in enumerate(read_text(path).splitlines(), 1) if name_key(line)}
    if not lines:
        raise InputError(f"{path} is empty. List a name on each line.")
    names = {number: pair[1] for number, line in lines.items() if (pair := split_code(line))}
    whole = {name_key(lines[number]) for number in names}
    if len(set(map(name_key, names.values()))) == len(whole) and whole.isdisjoint(map(name_key, trained)):
        if len(names) == len(lines) and (len(names) > 1 or " " not in names[min(names)]):
            return names
        if len(names) > 1 and lines.keys() - names.keys() == {min(lines)}:
            raise InputError(
                f"{path}, line {min(lines)} has no number, unlike the others. Remove it if it is a title, or "
                "put quotes around the names that begin with a number."
            )
    return {number: unquoted(line.strip()) for number, line in lines.items()}


def _placed(classes: Classes, trained: Collection[str]) -> Iterator[tuple[str, str]]:
    """Each name, with where it came from."""
    for given in [classes] if isinstance(classes, str | PathLike) else classes:
        if not isinstance(given, str | PathLike):
            raise InputError(f"{given!r} is not a class name. Give text.")
        if str(given).lower().endswith(".txt"):
            yield from ((f"{given}, line {n}: ", line) for n, line in _listed(Path(given), trained).items())
        elif str(given).lower().endswith(_FILES) or isinstance(given, PathLike):
            raise InputError(
                f"{given} is a file, not a name. Put videos before --classes, and names in a .txt file."
            )
        else:
            yield "", given


def _is_a_list(text: str) -> bool:
    """A sentence may hold commas. Words with nothing but marks between them are several names."""
    parts = re.split(r"[,;]", text)
    is_glued = re.search(r"[,;][^\s\d]", text) is not None
    return "\t" in text or is_glued or (len(parts) > 1 and all(len(part.split()) < 2 for part in parts))


def distinct_names(classes: Classes, trained: Collection[str]) -> list[str]:
    """From names and `.txt` files of them. Only a `trained` name may look like a list."""
    names: dict[str, str] = {}
    for place, given in _placed(classes, trained):
        visible = "".join(character for character in given if unicodedata.category(character) != "Cf").strip()
        name = " ".join(visible.split())
        if _is_a_list(visible) and name_key(name) not in map(name_key, trained):
            raise InputError(
                f"{place}{visible!r} looks like several names. Give each apart, or drop the mark."
            )
        if not name.isprintable():
            raise InputError(f"{place}{name!r} holds a control character. Remove it.")
        if name_key(name):
            names.setdefault(name_key(name), name)
    if not names:
        raise InputError("No class is named. Give at least one, such as 'golf swing'.")
    require_few_classes(len(names), "The names asked for")
    return list(names.values())
