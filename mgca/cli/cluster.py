"""`mgca cluster`: run a Ray node on this machine until it is stopped."""

import json
import os
import signal
import subprocess
import sys
import tempfile
from argparse import Namespace
from pathlib import Path

from mgca.devices import usable_gpus, visibility_variables
from mgca.errors import InputError
from mgca.resources import usable_cores, usable_memory
from mgca.run import ray_node
from mgca.run.local import gpu_capacity


def run(args: Namespace) -> None:
    ray_node.import_ray()
    if args.join:
        if (args.ip in ray_node.LOOPBACK) != (args.join.rpartition(":")[0] in ray_node.LOOPBACK):
            raise InputError(f"{args.join} and {args.ip} cannot reach each other. Give each node its --ip.")
        if not ray_node.token_file().exists():
            raise InputError(f"{ray_node.token_file()} is missing. Copy it from the cluster's first node.")
        options = [f"--address={args.join}"]
    else:
        ray_node.create_token()
        options = ["--head", f"--port={args.port}", "--include-dashboard=false"]
    gpus = usable_gpus("auto")
    options += [
        f"--node-ip-address={args.ip}",
        f"--num-cpus={args.cores or usable_cores()}",
        f"--num-gpus={len(gpus)}",
        f"--resources={json.dumps({ray_node.WORKERS_PER_GPU: min(map(gpu_capacity, gpus), default=1)})}",
        f"--memory={usable_memory()}",
        "--disable-usage-stats",
    ]
    with tempfile.TemporaryDirectory() as home:
        environment = os.environ | ray_node.ray_environment(args.ip) | ray_node.prepare_home(Path(home))
        environment |= visibility_variables(gpu.index for gpu in gpus)
        command = [sys.executable, "-m", ray_node.__name__, "start", "--block", *options]
        node = subprocess.Popen(command, env=environment)
        for signal_number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(signal_number, lambda *_: node.terminate())
        sys.exit(node.wait())
