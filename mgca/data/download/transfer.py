"""Downloads a file so that it can be resumed, and checks and unpacks an archive."""

import hashlib
import io
import tarfile
import time
from collections.abc import Collection
from pathlib import Path, PurePosixPath
from typing import Any, BinaryIO

import smart_open
import urllib3
from tqdm import tqdm

from mgca.errors import InputError

RETRY_PAUSES = (1, 4, 10)  # seconds to wait after each attempt in a row that adds no bytes
CHUNK_SIZE = 1 << 14


def _open_url(url: str) -> Any:
    options = {"timeout": 60, "buffer_size": CHUNK_SIZE}
    source: Any = smart_open.open(url, "rb", compression="disable", transport_params=options)
    if source.response.headers.get("Content-Type", "").startswith("text/html"):
        raise OSError("the host sent a web page in place of the file, as it does past a daily quota")
    return source


def _append_rest(url: str, file: BinaryIO, bar: tqdm) -> bool:
    """Append the missing bytes to the file, and return whether it is complete."""
    offset, source = file.tell(), _open_url(url)
    try:
        source.seek(offset)  # smart_open sends the range requests, and checks the replies.
    except io.UnsupportedOperation:  # The host does not serve ranges, so read up to the offset.
        source = _open_url(url)
        while source.read(min(CHUNK_SIZE, offset - source.tell())):
            pass
    with source:
        if source.tell() < offset:
            raise OSError("the host's file is shorter than what has arrived of it")
        length = source.content_length  # -1 if the host does not state it
        bar.total = bar.n + length - offset if length > 0 else None
        while chunk := source.read(CHUNK_SIZE):
            bar.update(file.write(chunk))
    return file.tell() in (length, offset)  # A file of unknown length ends when no more arrives.


def fetch(url: str, target: Path, bar: tqdm) -> None:
    """Download to `target`, after the bytes that it already holds. The caller must verify its checksum."""
    target.parent.mkdir(parents=True, exist_ok=True)
    pauses = list(RETRY_PAUSES)
    with target.open("ab") as file:
        while True:
            offset = file.tell()
            try:
                if _append_rest(url, file, bar):
                    return
            except (OSError, urllib3.exceptions.HTTPError) as error:
                if file.tell() > offset:
                    pauses = list(RETRY_PAUSES)
                elif pauses:
                    time.sleep(pauses.pop(0))
                else:
                    raise InputError(
                        f"{url} cannot be downloaded: {error}\nRun the command again to carry on with "
                        f"{target}, or get the file another way and pass it with --from."
                    ) from None


def md5_checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, lambda: hashlib.md5(usedforsecurity=False)).hexdigest()


def unpack(archive: Path, parts: Collection[str], target: Path) -> None:
    """Extract the regular files at or under `<top folder>/<part>`. Links and devices are never created."""

    def select(member: tarfile.TarInfo, folder: str) -> tarfile.TarInfo | None:
        name = PurePosixPath(member.name.replace("\\", "/"))
        if name.is_absolute() or ".." in name.parts:  # tarfile's data filter lets some of these pass.
            raise InputError(f"{archive} would write outside its folder, to {member.name}. Do not use it.")
        relative = PurePosixPath(*name.parts[1:])
        if member.isfile() and any(relative.is_relative_to(part) for part in parts):
            return tarfile.data_filter(member.replace(name=str(relative)), folder)
        return None

    with tarfile.open(archive, "r|*") as members:
        members.extractall(target, filter=select)
    for part in parts:
        if not (target / part).exists():
            raise InputError(f"{archive} holds no {part}. Pass the published archive.")
