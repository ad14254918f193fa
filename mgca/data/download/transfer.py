"""Downloads that carry on where they stopped. smart_open asks for the byte ranges, and checks the replies."""

import io
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import requests
import smart_open
import urllib3
from tqdm import tqdm

from mgca.errors import InputError

_PAUSES = (1, 4, 10)  # seconds, between attempts in a row that get no further
_TIMEOUT = 60  # seconds of silence
_CHUNK = 1 << 14
_BREAKS = (OSError, urllib3.exceptions.HTTPError)


def _refuse_page(response: requests.Response, **_: object) -> None:
    if response.status_code < 300 and response.headers.get("Content-Type", "").startswith("text/html"):
        raise OSError("the host sent a web page in place of the file, as it does past a daily quota")


def _open(url: str, session: requests.Session) -> Any:
    options = {"session": session, "timeout": _TIMEOUT, "buffer_size": _CHUNK}
    source: Any = smart_open.open(url, "rb", compression="disable", transport_params=options)
    if source.response.status_code == requests.codes.partial_content:
        source.content_length = -1  # unknown: that was the length of a part
    return source


def _chunks(source: Any) -> Iterator[bytes]:
    try:
        yield from iter(lambda: source.read(_CHUNK), b"")
    except _BREAKS:
        with suppress(*_BREAKS):  # what arrived before the break is still in the reader's buffer
            yield from iter(lambda: source.read(1), b"")
        raise


def _rest(url: str, have: int) -> Iterator[tuple[bytes, int]]:
    """What follows the first `have` bytes, in chunks, each with the file's length or -1."""
    try:
        with requests.Session() as session:
            session.hooks["response"].append(_refuse_page)
            source = _open(url, session)
            try:
                source.seek(have)
            except io.UnsupportedOperation:  # the host serves no ranges
                source = _open(url, session)
                while source.read(min(_CHUNK, have - source.tell())):
                    pass
            with source:
                if source.tell() < have:
                    raise OSError("the host's file is shorter than what has arrived of it")
                yield from ((chunk, source.content_length) for chunk in _chunks(source))
    except _BREAKS as error:
        raise InputError(error) from None


def fetch(url: str, target: Path, bar: tqdm) -> None:
    """Add to `target` what it lacks. It never shrinks, and only its checksum can vouch for it."""
    target.parent.mkdir(parents=True, exist_ok=True)
    pauses = list(_PAUSES)
    with target.open("ab") as file:
        while True:
            have, length = file.tell(), -1
            try:
                for chunk, length in _rest(url, have):
                    bar.total = bar.n + length - file.tell() if length > 0 else None
                    bar.update(file.write(chunk))
                if file.tell() in (length, have):  # a file of unknown length ends when no more comes
                    return
            except InputError as error:
                if file.tell() == have:
                    if not pauses:
                        raise InputError(
                            f"{url} cannot be downloaded: {error}\n"
                            f"Run the command again to carry on with {target}, or get the file another way "
                            "and pass it with --from."
                        ) from None
                    time.sleep(pauses.pop(0))
                    continue
            pauses = list(_PAUSES)
