"""Lists of classes with a code before each name: THUMOS's `7 BaseballPitch`, or Charades' `c092 Cooking`."""

import re
from pathlib import Path

from mgca.data.names import is_code, name_key
from mgca.errors import InputError
from mgca.io.files import read_text

_CODED = re.compile(r"([A-Za-z]{0,8}_?\d+)(?:[.):]? | ?[,;|] ?)(?:[-–] )?(.*[^\W\d].*)")


def unquoted(text: str) -> str:
    return text[1:-1].replace('""', '"') if len(text) > 1 and text[0] == text[-1] == '"' else text


def split_code(line: str) -> tuple[str, str] | None:
    """The code and the name, if the line holds both."""
    match = _CODED.fullmatch(" ".join(line.replace("\ufeff", "").split()).rstrip(" ,;"))
    return (match[1], unquoted(match[2].strip())) if match and is_code(match[1]) else None


def code_key(code: str) -> str:
    """Equal for `07` and `7`, or `C092` and `c092`."""
    return name_key(code).lstrip("0") or "0"


def names_of_codes(paths: list[Path]) -> dict[str, str]:
    """By `code_key`. Lines before the first code are a title, and a list without codes gives nothing."""
    names: dict[str, str] = {}
    for path in paths:
        lines = [(n, line) for n, line in enumerate(read_text(path).splitlines(), 1) if line.strip(" \t,;|")]
        pairs = {number: pair for number, line in lines if (pair := split_code(line))}
        if len(pairs) < len(lines) / 2:
            continue
        for number, line in lines:
            if number in pairs:
                code, name = pairs[number]
                if name_key(earlier := names.setdefault(code_key(code), name)) != name_key(name):
                    raise InputError(f"{path}, line {number}: {code} also stands for {earlier}. Keep one.")
            elif number > next(iter(pairs)):
                raise InputError(f"{path}, line {number}: {line!r} is not a code and a name. Write both.")
    return names


def is_class_list(path: Path) -> bool:
    """Such as classes.txt, detclasslist.txt and Charades_v1_classes.txt, but not its list of verbs."""
    return bool(re.fullmatch(r"(?i)(?!\.)(.*[_. -])?(classes|(det)?class_?(list|ind|index))\.txt", path.name))


def lists_in(folder: Path) -> list[Path]:
    """THUMOS'14 keeps its list in the subfolder `annotation`."""
    return sorted(filter(is_class_list, [*folder.glob("*"), *folder.glob("annotation/*")]))
