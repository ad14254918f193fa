"""Filling a benchmark's folder, from files that the user has or from the published ones."""

import hashlib
import json
import shutil
from collections.abc import Sequence
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from mgca.data.annotations import read_truth
from mgca.data.benchmarks import CLIP_FEATURES, VIDEOS, Benchmark
from mgca.data.download.archive import is_cut_short, md5_of, unpack
from mgca.data.download.owned import SPLIT_FILES, Owned, files_in, is_there
from mgca.data.download.transfer import fetch
from mgca.data.findings import Findings
from mgca.errors import InputError
from mgca.io.files import read_text, write_json, write_text
from mgca.progress import progress_bar


def _without_blocked(annotations: Path, blocked: Path) -> object:
    """OpenTAD does not score the videos in its blocked.json, which leaves ActivityNet the usual 4,728."""
    try:
        names = TypeAdapter(set[str]).validate_json(read_text(blocked))
    except ValidationError:
        raise InputError(f"{blocked} is not a JSON list of video ids. Get it again.") from None
    read_truth(annotations, Findings())
    content = json.loads(read_text(annotations))
    videos = content.get("database", content)
    return {"database": {name: video for name, video in videos.items() if name not in names}}


class Download:
    """A part of the dataset appears only when it is whole, so one that is there is left alone.

    Whatever can be wrong with the user's files is found before the archive is fetched.
    """

    def __init__(self, benchmark: Benchmark, root: Path, paths: Sequence[Path]) -> None:
        self._benchmark, self._root = benchmark, root
        # outside the folder that DVC watches
        self._scratch = root.resolve().with_name(f".{root.name}.download")
        owned = Owned.find(benchmark, paths, root)
        self._owned = owned.places
        self._from_archive = [
            part for part in (benchmark.annotations, benchmark.features) if part not in self._owned
        ]
        if benchmark.features in self._from_archive and benchmark.archive not in self._owned:
            for file in owned.zipped_features:
                raise InputError(f"{file} is still zipped. Unzip it there, and run the command again.")
        self._lacking = [
            part
            for part in (benchmark.annotations, benchmark.features, VIDEOS, CLIP_FEATURES)
            if part in (*self._owned, *self._from_archive) and not is_there(root / part)
        ]

    def lacks_images(self) -> bool:
        return not self._owned.keys() & {VIDEOS, CLIP_FEATURES}

    def _own(self, part: str) -> Path:
        return self._root / part if (self._root / part).is_file() else self._owned[part][0]

    def _fresh(self, name: str) -> Path:
        shutil.rmtree(self._scratch / name, ignore_errors=True)
        return self._scratch / name

    def _make_room(self, part: str) -> None:
        (place := self._root / part).parent.mkdir(parents=True, exist_ok=True)
        if place.is_symlink() and not place.exists():
            place.unlink()
        elif place.is_symlink() or any(place.glob("*")):
            raise InputError(f"{place} holds nothing usable, and is in the way. Remove it.")
        elif place.exists():
            place.rmdir()

    def _put(self, made: Path, part: str) -> None:
        """By way of a hidden name, since the dataset's folder may be on another disk."""
        shutil.rmtree(hidden := self._root / ".arriving", ignore_errors=True)
        hidden.mkdir()
        Path(shutil.move(made, hidden)).replace(self._root / part)
        hidden.rmdir()

    def _check_owned(self) -> None:
        benchmark = self._benchmark
        if benchmark.annotations in self._owned and self._from_archive:
            read_truth(self._own(benchmark.annotations), Findings())
        for archive in self._owned.get(benchmark.archive, [])[:1]:
            if self._from_archive and (md5 := md5_of(archive)) != benchmark.archive_md5:
                raise InputError(
                    f"{archive} has the MD5 checksum {md5}, not {benchmark.archive_md5}. "
                    "Pass the published archive."
                )

    def _link_annotations(self, source: Path) -> None:
        target, blocked = self._root / self._benchmark.annotations, source.with_name("blocked.json")
        if blocked.exists():
            write_json(target, _without_blocked(source, blocked), indent=None)
            print(f"{target}: copied from {source}, without the videos in {blocked.name}")
        else:
            target.symlink_to(source)
            print(f"{target}: linked to {source}")

    def _link_folder(self, part: str, sources: Sequence[Path]) -> None:
        """File by file, since DVC does not look behind a link to a folder."""
        links = self._fresh("links")
        for source in sources:
            for file in files_in(source):
                link = links / file.relative_to(source)
                link.parent.mkdir(parents=True, exist_ok=True)
                if not link.is_symlink():
                    link.symlink_to(file)
        self._put(links, part)
        print(f"{self._root / part}: linked to the files in {' and '.join(map(str, sources))}")

    def _get_splits(self) -> None:
        fetched = self._fresh("splits")
        files = {part: self._own(part) if part in self._owned else fetched / part for part in SPLIT_FILES}
        if lacking := [part for part in SPLIT_FILES if part not in self._owned]:
            with progress_bar("class splits", 0, "B") as bar:
                for part in lacking:
                    folder, name = part.split("/")
                    fetch(self._benchmark.splits_url.format(folder=folder, file=name), files[part], bar)
        texts = {part: read_text(file) for part, file in files.items()}  # with any line ending
        if hashlib.sha256("".join(texts.values()).encode()).hexdigest() != self._benchmark.splits_sha256:
            own = {str(file.parent) for part, file in files.items() if part in self._owned}
            raise InputError(
                "The class splits differ from the published ones, by their checksum. "
                + (f"Move {' and '.join(sorted(own))} away, and run" if own else "Run")
                + " the command again."
            )
        for part, text in texts.items():
            if not (self._root / part).exists():
                write_text(self._root / part, text)

    def _fetch_archive(self) -> Path:
        benchmark = self._benchmark
        whole, partial = (self._scratch / f"{benchmark.archive}{suffix}" for suffix in ("", ".part"))
        if whole.exists() and md5_of(whole) == benchmark.archive_md5:
            return whole
        print(f"Downloading {benchmark.archive}, for {' and '.join(self._from_archive)}", flush=True)
        with progress_bar(benchmark.archive, 0, "B") as bar:
            fetch(benchmark.archive_url, partial, bar)
        if (md5 := md5_of(partial)) == benchmark.archive_md5:
            return partial.replace(whole)
        if is_cut_short(partial):
            fix = "It is cut short, and kept. Run the command again to carry on, or delete it to start over"
        else:
            partial.unlink()
            fix = "It is damaged, and was deleted. Run the command again"
        raise InputError(f"{partial} has the MD5 checksum {md5}, not {benchmark.archive_md5}. {fix}.")

    def _get_from_archive(self) -> None:
        own = self._owned.get(self._benchmark.archive)
        archive = own[0] if own else self._fetch_archive()
        print(f"Unpacking {archive}", flush=True)
        unpack(archive, self._from_archive, unpacked := self._fresh("unpacked"))
        for part in self._from_archive:
            self._put(unpacked / part, part)

    def run(self) -> None:
        self._check_owned()
        for part in self._lacking:
            self._make_room(part)
        for part in (part for part in self._lacking if part in self._owned):
            if part == self._benchmark.annotations:
                self._link_annotations(self._owned[part][0])
            else:
                self._link_folder(part, self._owned[part])
        self._get_splits()
        if self._from_archive:
            self._get_from_archive()
        shutil.rmtree(self._scratch, ignore_errors=True)
