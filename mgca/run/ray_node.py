"""Ray's settings: a token on every connection, and no statistics, metrics or cloud metadata requests.

Run as a program, this module is the `ray` command that `mgca cluster` starts a node with.
"""

import os
import secrets
from pathlib import Path
from types import ModuleType

from mgca.errors import InputError

LOOPBACK = ("127.0.0.1", "localhost")
WORKERS_PER_GPU = (
    "mgca_gpu_capacity"  # a Ray resource that says how many workers fit on each of a node's GPUs
)


def import_ray() -> ModuleType:
    try:
        import ray
    except ImportError:
        raise InputError("A cluster needs Ray. Run `pip install 'ray>=2.61,<3'`.") from None
    return ray


def token_file() -> Path:
    return Path(os.environ.get("RAY_AUTH_TOKEN_PATH") or Path.home() / ".ray" / "auth_token")


def create_token() -> None:
    """Create the token if it is missing. Without one, anyone who reaches the port can run code."""
    if not token_file().exists():
        token_file().parent.mkdir(parents=True, exist_ok=True)
        token_file().touch(mode=0o600)
        token_file().write_text(secrets.token_hex(32))


def ray_environment(host: str) -> dict[str, str]:
    """Return the variables to set before Ray is imported, to run or connect to the node at `host`."""
    variables = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_enable_metrics_collection": "0"}
    if token_file().exists():
        variables |= {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN_PATH": str(token_file())}
    # With 0, Ray listens only on a loopback address. With 1, it binds to the network's address.
    # Despite its name, the variable also works on Linux.
    variables["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0" if host in LOOPBACK else "1"
    return variables


def prepare_home(folder: Path) -> dict[str, str]:
    """Return the variables that make `folder` a node's home, while keeping the user's download caches.

    Even with statistics off, Ray queries cloud metadata addresses unless it finds ray_bootstrap_config.yaml.
    """
    (folder / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
    cache = os.environ.get("XDG_CACHE_HOME") or str(Path.home() / ".cache")
    return {"HOME": str(folder), "XDG_CACHE_HOME": cache}


if __name__ == "__main__":
    from ray._private import ray_constants, services
    from ray.scripts.scripts import main

    # Ray stays on loopback only in its single-machine mode, where `ray start` refuses to join a cluster.
    # So patch Ray to allow joining while it stays on 127.0.0.1.
    if not ray_constants.ENABLE_RAY_CLUSTER:
        ray_constants.ENABLE_RAY_CLUSTER = True
        services.get_node_ip_address = lambda address=None: "127.0.0.1"
    main()
