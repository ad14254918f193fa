"""A script to run in either checkout, so it keeps to what every release has. It prints its seconds."""

import os
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from itertools import product
from typing import Any

import mgca

_VERBS = "lifting pushing cleaning throwing carrying painting dropping opening kicking washing folding riding"
_THINGS = "a chair, the red door, boxes, an old bicycle, a ladder, wet towels, a barrel, the table, stones"


def _seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def _warm(video: str) -> Any:
    finder = mgca.load(device="cpu")
    finder.detect(video, ["waiting around"])
    return finder


def _lacking(instructions: str) -> None:
    """As on a processor without bf16, or without VNNI too."""
    if instructions:
        os.environ["ONEDNN_MAX_CPU_ISA"] = "AVX512_CORE_VNNI"
        import torch

        torch.cpu._is_avx512_bf16_supported = lambda: False
    with suppress(ImportError):
        from mgca.features.encoders import clip

        if "VNNI" in instructions:
            vars(clip)["has_exact_int8"] = lambda: False


def encoding(first: str, video: str, lacking: str) -> float:
    _lacking(lacking)
    finder = _warm(first)
    return _seconds(lambda: finder.detect(video, ["waiting around"]))


def naming(video: str, count: str) -> float:
    """For each sentence, since releases differ in how many they make of a name."""
    from mgca.features.vocabulary import PLAIN_TEMPLATES

    phrases = product(("", "slowly ", "two men "), _VERBS.split(), _THINGS.split(", "))
    finder, names = _warm(video), [f"{how}{verb} {thing}" for how, verb, thing in phrases][: int(count)]
    return _seconds(lambda: finder.detect(video, names)) / len(names) / len(PLAIN_TEMPLATES.fused)


def step_over_plain() -> float:
    """The tuned step's share of the plain step's time."""
    from benchmarks.timing import race
    from benchmarks.workloads import training

    plain, tuned = race(
        {"plain": training("cpu", False, False), "tuned": training("cpu", True, True)}
    ).values()
    return tuned / plain


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as os.environ["MGCA_CACHE"]:
        print(globals()[sys.argv[1]](*sys.argv[2:]))
