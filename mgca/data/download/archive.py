"""Checking an archive, and unpacking it without letting it write anywhere else."""

import gzip
import hashlib
import io
import tarfile
import zlib
from collections.abc import Collection
from pathlib import Path, PurePosixPath

from mgca.errors import InputError


def md5_of(archive: Path) -> str:
    with archive.open("rb") as file:
        return hashlib.file_digest(file, lambda: hashlib.md5(usedforsecurity=False)).hexdigest()


def is_cut_short(archive: Path) -> bool:
    """Sound as far as it goes, so that more bytes can make it whole."""
    try:
        with gzip.open(archive) as content:
            content.seek(0, io.SEEK_END)
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        return isinstance(error, EOFError)
    return False


def unpack(archive: Path, parts: Collection[str], target: Path) -> None:
    """Copy out the plain files at or under `<top folder>/<part>`. Links and devices are never created."""

    def wanted(member: tarfile.TarInfo, folder: str) -> tarfile.TarInfo | None:
        name = PurePosixPath(member.name.replace("\\", "/"))
        if name.is_absolute() or ".." in name.parts:  # the data filter lets some of these pass
            raise InputError(f"{archive} would write outside its folder, to {member.name}. Do not use it.")
        inside = PurePosixPath(*name.parts[1:])
        if member.isfile() and any(map(inside.is_relative_to, parts)):
            return tarfile.data_filter(member.replace(name=str(inside)), folder)
        return None

    try:
        with tarfile.open(archive, "r|*") as members:
            members.extractall(target, filter=wanted)
    except (tarfile.TarError, EOFError) as error:
        raise InputError(
            f"{archive} cannot be unpacked ({error}). Delete it and download it again."
        ) from None
    if absent := [part for part in parts if not (target / part).exists()]:
        raise InputError(f"{archive} holds no {absent[0]}. Pass the published archive.")
