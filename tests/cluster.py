"""A real Ray cluster, on the loopback address."""

import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

MGCA = Path(sys.executable).with_name("mgca")


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.05)
    return result


def family(node):
    return [psutil.Process(node.pid), *psutil.Process(node.pid).children(recursive=True)]


@contextmanager
def running_nodes(logs, monkeypatch, count=2, cores=1, gpus="", program=(MGCA,)):
    """Yields the address and the nodes' processes."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    nodes = []
    with tempfile.TemporaryDirectory() as short:  # Ray's socket paths must stay under 108 bytes
        monkeypatch.setenv("RAY_TMPDIR", short)
        monkeypatch.setenv("RAY_AUTH_TOKEN_PATH", str(logs / "token"))
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", gpus)
        monkeypatch.setenv("PYTHONUNBUFFERED", "1")
        try:
            for number, role in enumerate([f"--port={port}", *[f"--join=127.0.0.1:{port}"] * (count - 1)]):
                log = logs / f"node{number}.log"
                with log.open("w") as file:
                    command = [*program, "cluster", f"--cores={cores}", role]
                    nodes.append(subprocess.Popen(command, stdout=file, stderr=file, cwd=logs))
                wait_for(
                    lambda log=log: "Ray runtime started" in log.read_text() or nodes[-1].poll() is not None
                )
                assert nodes[-1].poll() is None, log.read_text()
            yield f"127.0.0.1:{port}", nodes
        finally:
            for node in reversed(nodes):
                with suppress(psutil.NoSuchProcess):
                    for process in family(node):
                        with suppress(psutil.NoSuchProcess):
                            process.kill()
                node.wait()
