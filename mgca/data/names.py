"""Names: when two spellings are one class, video or file, and how a class is read out to the text encoder."""

import hashlib
import posixpath
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

COMMON_VIDEO_SUFFIXES = (".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi")
VIDEO_SUFFIXES = (  # that a name may leave out. A video can have any other
    *COMMON_VIDEO_SUFFIXES,
    *(".mts", ".m2ts", ".ts", ".mpg", ".mpeg", ".vob", ".wmv", ".asf", ".flv", ".mxf", ".dv", ".3gp", ".ogv"),
    *(".gif", ".h264", ".h265", ".hevc", ".mjpeg", ".mjpg"),
    *(".m2t", ".m2v", ".mod", ".tod", ".3g2", ".f4v", ".divx", ".rmvb", ".y4m"),
)
ROLES = {  # the usual spellings of subsets
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "validation"),
    **dict.fromkeys(("test", "testing"), "test"),
}
_CODE = re.compile(
    r"(?i:(?:[a-z]{0,2}|act|action|activity|category|class|cls|label)[\W_]*\d[\d\W_]*[a-z]?|[a-z])|[A-Z]{2}"
)
# What some file system forbids or takes for a path, and the first letter of Windows' devices.
_UNSAFE = re.compile(r'(?i)[\x00-\x1f/\\:*?"<>|%]|^\.|[. ]\Z|^(?=(?:con|prn|aux|nul|com\d|lpt\d)(?:\.|\Z)).')
_LONGEST = 160  # bytes, which leaves room for the times


def name_key(name: str) -> str:
    """Equal for names that differ only in letter case, spaces or underscores."""
    return re.sub(r"[\s_\x00\u200b\ufeff]", "", unicodedata.normalize("NFKC", name).casefold())


def spellings(names: Iterable[str]) -> dict[str, str]:
    """The commonest spelling under each key. A tie goes to the spelling with the most words."""
    counts = Counter(names)
    ranked = sorted(counts, key=lambda name: (counts[name], len(as_words(name).split()), name))
    return {name_key(name): name for name in ranked}


def as_words(name: str) -> str:
    """`CleanAndJerk` and `clean_and_jerk` both become `clean and jerk`."""
    spaced = re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", " ", name)
    return " ".join(spaced.replace("_", " ").lower().split())


def is_class(label: str) -> bool:
    """THUMOS'14's `Ambiguous` marks what its annotators could not decide."""
    return name_key(label) != "ambiguous"


def is_code(label: str) -> bool:
    """Such as `7`, `c092`, `class_3` or `HJ`, which tell the text encoder nothing."""
    return bool(_CODE.fullmatch(label))


def without_suffix(name: str) -> str:
    stem, dot, suffix = name.rpartition(".")
    return stem if stem and f"{dot}{suffix.lower()}" in VIDEO_SUFFIXES else name


def video_key(name: str) -> str:
    """Equal for names that differ only in letter case, a suffix, or the `v_` of ActivityNet's files."""
    return without_suffix(unicodedata.normalize("NFC", name).replace("\\", "/")).casefold().removeprefix("v_")


def _short_keys(key: str) -> set[str]:
    """With any number of its first folders left out, and with or without a suffix of any kind."""
    tails = [video_key(key.split("/", count)[-1]) for count in range(key.count("/") + 1)]
    return {key, *tails, *(posixpath.splitext(tail)[0] for tail in tails)}


def possible_matches(names: Iterable[str], others: Iterable[str]) -> set[tuple[str, str]]:
    """The pairs of keys that may be one video, as one is a short form of the other: `cam` of `day1/cam`."""
    left, right = set(map(video_key, names)), set(map(video_key, others))
    pairs = {(key, short) for key in left for short in _short_keys(key) & right}
    return pairs | {(short, key) for key in right for short in _short_keys(key) & left}


def as_file_name(name: str) -> str:
    safe = _UNSAFE.sub(lambda mark: f"%{ord(mark[0]):02X}", name).encode(errors="replace")
    if len(safe) > _LONGEST:
        safe = safe[: _LONGEST - 9] + b"~" + hashlib.sha256(safe).hexdigest()[:8].encode()
    return safe.decode(errors="ignore")


def in_any_case(folder: Path, name: str) -> Path:
    """The folder's entry of that name, however it is capitalized; or the place for one."""
    if (folder / name).exists():
        return folder / name
    return next((path for path in sorted(folder.glob("*")) if path.name.casefold() == name), folder / name)
