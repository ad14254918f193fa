"""Loading pretrained weights without the network, once they are cached."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from huggingface_hub import constants

from mgca.errors import InputError
from mgca.io.storage import file_digest

T = TypeVar("T")


def cached_first(load: Callable[[], T]) -> T:
    """The hub's client asks after every file that it already has, and waits for a firewall to answer."""
    was_offline, constants.HF_HUB_OFFLINE = constants.HF_HUB_OFFLINE, True
    try:
        return load()
    except (OSError, RuntimeError):
        if was_offline:
            raise
    finally:
        constants.HF_HUB_OFFLINE = was_offline
    return load()


def require_whole(download: Path) -> None:
    """The hub's cache names a large file after its SHA-256, but never checks it again."""
    if re.fullmatch("[0-9a-f]{64}", (blob := download.resolve()).name) and file_digest(blob) != blob.name:
        raise InputError(f"{blob}, the encoder's weights, is damaged. Delete it, and it is downloaded again.")
