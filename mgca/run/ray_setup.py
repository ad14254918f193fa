"""Ray with its defaults changed: a token on every connection, and no dashboard, statistics or probing."""

import os
import secrets
from pathlib import Path
from types import ModuleType

from mgca.errors import InputError

LOOPBACK = ("127.0.0.1", "localhost")
SEATS_ON_EACH_GPU = "mgca_seats"  # a resource that no job takes: what the memory of a node's GPUs allows


def import_ray() -> ModuleType:
    try:
        import ray
    except ImportError:
        raise InputError("A cluster needs Ray. Run `pip install 'ray>=2.61,<3'`.") from None
    return ray


def token_file() -> Path:
    return Path(os.environ.get("RAY_AUTH_TOKEN_PATH") or Path.home() / ".ray" / "auth_token")


def create_token() -> None:
    """Without a token, anyone who can reach the cluster's port can run code on it."""
    if not token_file().exists():
        token_file().parent.mkdir(parents=True, exist_ok=True)
        token_file().touch(mode=0o600)
        token_file().write_text(secrets.token_hex(32))


def ray_environment(host: str) -> dict[str, str]:
    """To set before Ray is imported, in a process on or for the node at `host`."""
    variables = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_enable_metrics_collection": "0"}
    if token_file().exists():
        variables |= {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN_PATH": str(token_file())}
    # At 0, Ray keeps a loopback address and listens there alone. At 1, it swaps it for the outward one.
    variables["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0" if host in LOOPBACK else "1"
    return variables


def sheltered_home(folder: Path) -> dict[str, str]:
    """Variables that give a node `folder` as its home, with the user's download caches.

    Even with statistics off, Ray asks the cloud metadata addresses unless it finds this file at home.
    """
    (folder / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
    return {
        "HOME": str(folder),
        "XDG_CACHE_HOME": os.environ.get("XDG_CACHE_HOME") or str(Path.home() / ".cache"),
    }
