"""Loading pretrained weights without the network, once they are cached."""

from collections.abc import Callable
from typing import TypeVar

from huggingface_hub import constants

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
