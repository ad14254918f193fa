"""Ways to stop `dvc repro` inside a stage."""

import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import psutil
from cluster import wait_for


def _kill_a_worker(dvc, stage):
    workers = [child for child in stage.children() if "resource_tracker" not in " ".join(child.cmdline())]
    (workers or [stage])[-1].kill()


def _fill_the_disk(dvc, stage):
    for process in (stage, *stage.children(recursive=True)):
        process.rlimit(psutil.RLIMIT_FSIZE, (16, 16))


WAYS = {
    "kill -9 all": lambda dvc, stage: os.killpg(dvc.pid, signal.SIGKILL),
    "kill -9 dvc": lambda dvc, stage: dvc.kill(),
    "kill -9 the stage": lambda dvc, stage: stage.kill(),
    "kill -9 a worker": _kill_a_worker,
    "Ctrl-C": lambda dvc, stage: os.killpg(dvc.pid, signal.SIGINT),
    "full disk": _fill_the_disk,
}


def running_stage(dvc):
    for child in psutil.Process(dvc.pid).children(recursive=True):
        with suppress(psutil.Error):
            if child.cmdline()[1:2] == ["-m"]:
                return child
    return None


def _survivors(session):
    alive = []
    for process in psutil.process_iter():
        with suppress(psutil.Error, ProcessLookupError):
            if os.getsid(process.pid) == session and process.status() != psutil.STATUS_ZOMBIE:
                alive.append(process)
    return alive


def interrupt(project, way, when, *command):
    """Interrupt once `when(name, seconds)` is true for the running stage, and wait for every process to end.

    Returns the stage that was interrupted, or None if the run ended first, and the output.
    """
    with project.start("dvc", *command or ["repro"]) as dvc, ThreadPoolExecutor(1) as reader:
        output, struck, first_seen = reader.submit(dvc.stdout.read), None, {}
        while not struck and dvc.poll() is None:
            time.sleep(0.02)
            with suppress(psutil.NoSuchProcess):
                if stage := running_stage(dvc):
                    name = " ".join(stage.cmdline()[3:])
                    if name and when(name, time.monotonic() - first_seen.setdefault(name, time.monotonic())):
                        WAYS[way](dvc, stage)
                        struck = name
        dvc.wait()
        wait_for(lambda: not _survivors(dvc.pid), 30)
        return struck, output.result()
