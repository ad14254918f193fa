"""`mgca cluster`"""

import json
import os
import signal
import subprocess
import sys
import tempfile
from argparse import Namespace
from pathlib import Path

from mgca.allowance import usable_cores, usable_memory
from mgca.devices import seeing_only, usable_gpus
from mgca.errors import InputError
from mgca.run.ray_setup import (
    LOOPBACK,
    SEATS_ON_EACH_GPU,
    create_token,
    import_ray,
    ray_environment,
    sheltered_home,
    token_file,
)
from mgca.run.sharing import seats_on


def run(args: Namespace) -> None:
    import_ray()
    if args.join and (args.ip in LOOPBACK) != (args.join.rpartition(":")[0] in LOOPBACK):
        raise InputError(f"{args.join} and {args.ip} cannot reach each other. Give each node its own --ip.")
    if not args.join:
        create_token()
    elif not token_file().exists():
        raise InputError(f"{token_file()} is missing. Copy it from the node that started the cluster.")
    role = (
        [f"--address={args.join}"]
        if args.join
        else ["--head", f"--port={args.port}", "--include-dashboard=false"]
    )
    gpus = usable_gpus("auto")
    options = [
        f"--node-ip-address={args.ip}",
        f"--num-cpus={args.cores or usable_cores()}",
        f"--num-gpus={len(gpus)}",
        f"--resources={json.dumps({SEATS_ON_EACH_GPU: min(map(seats_on, gpus), default=1)})}",
        f"--memory={usable_memory()}",
        "--disable-usage-stats",
    ]
    with tempfile.TemporaryDirectory() as home:
        environment = os.environ | ray_environment(args.ip) | sheltered_home(Path(home))
        environment |= seeing_only(gpu.index for gpu in gpus)
        node = subprocess.Popen(
            [sys.executable, "-m", "mgca.run.ray_node", "start", "--block", *role, *options],
            env=environment,
        )
        for ending in (signal.SIGINT, signal.SIGTERM):
            signal.signal(ending, lambda *_: node.terminate())
        sys.exit(node.wait())
