"""Compare and normalize class names, and read lists that give a name to each class code.

Such a list has lines like THUMOS'14's `7 BaseballPitch` or Charades' `c092 Cooking`.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from mgca.errors import InputError
from mgca.io.files import read_text

_CODE = re.compile(
    r"(?i:(?:[a-z]{0,2}|act|action|activity|category|class|cls|label)[\W_]*\d[\d\W_]*[a-z]?|[a-z])|[A-Z]{2}"
)
_CODE_AND_NAME = re.compile(r"([A-Za-z]{0,8}_?\d+)(?:[.):]? | ?[,;|] ?)(?:[-–] )?(.*[^\W\d].*)")


def name_key(name: str) -> str:
    """Return a key that is equal for names that differ only in letter case, spaces or underscores."""
    return re.sub(r"[\s_\x00\u200b\ufeff]", "", unicodedata.normalize("NFKC", name).casefold())


def code_key(code: str) -> str:
    """Return a key that is equal for `07` and `7`, or for `C092` and `c092`."""
    return name_key(code).lstrip("0") or "0"


def spellings(names: Iterable[str]) -> dict[str, str]:
    """Map each `name_key` to its most common spelling. A tie goes to the spelling with the most words."""
    counts = Counter(names)
    ranked = sorted(counts, key=lambda name: (counts[name], len(as_words(name).split()), name))
    return {name_key(name): name for name in ranked}


def as_words(name: str) -> str:
    """Turn `CleanAndJerk` or `clean_and_jerk` into `clean and jerk`."""
    spaced = re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", " ", name)
    return " ".join(spaced.replace("_", " ").lower().split())


def is_class(label: str) -> bool:
    """Every label is a class except `Ambiguous`, which marks undecided segments in THUMOS'14."""
    return name_key(label) != "ambiguous"


def is_code(label: str) -> bool:
    """Return whether the label is like `7`, `c092`, `class_3` or `HJ`, which a text encoder cannot use."""
    return bool(_CODE.fullmatch(label))


def unquoted(text: str) -> str:
    return text[1:-1].replace('""', '"') if len(text) > 1 and text[0] == text[-1] == '"' else text


def split_code(line: str) -> tuple[str, str] | None:
    """Return the code and the name, if the line holds both."""
    match = _CODE_AND_NAME.fullmatch(" ".join(line.replace("\ufeff", "").split()).rstrip(" ,;"))
    return (match[1], unquoted(match[2].strip())) if match and is_code(match[1]) else None


def read_class_lists(paths: list[Path]) -> dict[str, str]:
    """Map each `code_key` to its name. Skip a list that mostly lacks codes, and a title above the codes."""
    names: dict[str, str] = {}
    for path in paths:
        lines = {n: line for n, line in enumerate(read_text(path).splitlines(), 1) if line.strip(" \t,;|")}
        pairs = {number: pair for number, line in lines.items() if (pair := split_code(line))}
        if len(pairs) < len(lines) / 2:
            continue
        for number, line in lines.items():
            if number in pairs:
                code, name = pairs[number]
                earlier = names.setdefault(code_key(code), name)
                if name_key(earlier) != name_key(name):
                    raise InputError(f"{path}, line {number}: {code} also stands for {earlier}. Keep one.")
            elif number > min(pairs):
                raise InputError(f"{path}, line {number}: {line!r} is not a code and a name. Write both.")
    return names


def is_class_list(path: Path) -> bool:
    """Return whether the file is named like classes.txt, detclasslist.txt or Charades_v1_classes.txt."""
    return bool(re.fullmatch(r"(?i)(?!\.)(.*[_. -])?(classes|(det)?class_?(list|ind|index))\.txt", path.name))


def find_class_lists(folder: Path) -> list[Path]:
    """Look in the folder, and in its subfolder `annotation`, where THUMOS'14 keeps its list."""
    return sorted(filter(is_class_list, [*folder.glob("*"), *folder.glob("annotation/*")]))
