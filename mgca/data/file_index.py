"""Finding a video's file, or its array in an HDF5 file, by the name that the annotations give it."""

import unicodedata
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from mgca.data.links import walk_files
from mgca.data.names import video_key, without_suffix
from mgca.errors import InputError
from mgca.io.arrays import hdf5_members


@dataclass(frozen=True, order=True)
class Item:
    path: Path
    member: str = ""  # its name inside a file that holds many videos

    def __str__(self) -> str:
        return f"{self.path}, {self.member}" if self.member else str(self.path)


def _exactly(name: str) -> str:
    return unicodedata.normalize("NFC", name).replace("\\", "/")


class FileIndex:
    """A name may come with or without its suffix and subfolder, and in another letter case."""

    def __init__(self, place: Path, suffixes: Collection[str]) -> None:
        self.place, self._suffixes = place, suffixes
        self.items: dict[Item, set[str]] = {}
        if place.is_file():
            self.items = {Item(place, member): {member} for member in hdf5_members(place)}
        for path in self._paths():
            within = path.relative_to(place)
            names = {path.name, within.as_posix(), without_suffix(path.name)}
            if not path.is_dir():
                names |= {path.stem, within.with_suffix("").as_posix(), without_suffix(path.stem)}
            self.items[Item(path)] = names
        self._exact: dict[str, set[Item]] = defaultdict(set)
        self._loose: dict[str, set[Item]] = defaultdict(set)
        for item, known_as in self.items.items():
            for name in known_as:
                self._exact[_exactly(name)].add(item)
                self._loose[video_key(name)].add(item)

    def _paths(self) -> list[Path]:
        return [path for path in walk_files(self.place) if path.suffix.lower() in self._suffixes]

    def matches(self, name: str) -> list[Item]:
        if (item := Item(self.place / name)) in self.items and len(self._exact[_exactly(name)]) > 1:
            return [item]  # its whole path, though a subfolder has a file of that name too
        exact = self._exact.get(_exactly(name)) or self._exact.get(_exactly(f"v_{name}"))
        loose = self._loose.get(video_key(name))
        return sorted(exact or loose or [])

    def find(self, name: str) -> Item:
        matches = self.matches(name)
        if not matches:
            kinds = f" as {', '.join(self._suffixes)}" if self._suffixes and self.place.is_dir() else ""
            raise InputError(f"{name} is not in {self.place}{kinds}. Add it there, or leave that video out.")
        if len(matches) > 1:
            raise InputError(
                f"{name} could be {' or '.join(map(str, matches))}. Keep one, or write its whole name."
            )
        return matches[0]
