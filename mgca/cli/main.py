"""Parses the command line and runs `mgca.cli.<command>`. That is imported last, so `--help` is instant."""

import argparse
import io
import re
import sys
from collections.abc import Callable, Sequence
from contextlib import nullcontext, suppress
from fractions import Fraction
from importlib import import_module
from pathlib import Path

from mgca.data.benchmarks import BENCHMARKS

_ENCODERS = ("clip", "siglip2")
_DEVICES = ["auto", "cpu", "cuda"]
_AddArgument = Callable[..., object]


def _tiou(text: str) -> float:
    with suppress(ValueError):
        if 0 < float(text) <= 1:
            return float(text)
    raise argparse.ArgumentTypeError(f"{text!r} is not a tIoU. Give a number above 0 and at most 1")


def _score(text: str) -> float:
    if not 0 <= float(text) <= 1:
        raise argparse.ArgumentTypeError(f"{text!r} must be between 0 and 1")
    return float(text)


def _count(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"{text!r} must be a whole number, 0 or more")
    return int(text)


def _frame_rate(text: str) -> float:
    if re.fullmatch(r"\d{1,9}([.,]\d{1,20}|/[1-9]\d{0,9})?", text):
        rate = Fraction(text.replace(",", "."))
        if rate > 0:
            return float(rate)
    raise argparse.ArgumentTypeError(f"{text!r} is not a frame rate such as 25, 29.97 or 30000/1001")


def _add_detect_options(add: _AddArgument) -> None:
    add("videos", type=Path, nargs="+", metavar="VIDEO", help="video files, or folders of videos or frames")
    classes = "the actions to look for, or a .txt file with one per line (default: the model's classes)"
    add("--classes", nargs="+", action="extend", metavar="NAME", help=classes)
    add("--model", type=Path, metavar="FILE", help="a trained model (default: CLIP alone)")
    examples = "find classes from a few examples: a dataset folder, or one subfolder of clips per class"
    add("--examples", type=Path, metavar="DIR", help=examples)
    output = "also write a .json, .csv, .vtt, .eaf or .html file; can be given several times"
    add("-o", "--output", type=Path, action="append", default=[], metavar="FILE", help=output)
    add("--clips", type=Path, metavar="DIR", help="save each detection as an MP4, in one subfolder per class")
    add("--force", action="store_true", help="let -o and --clips replace files that were edited")
    add("--min-score", type=_score, metavar="X", help="the score threshold (default: the model's, or 0.5)")
    add("--top", type=_count, metavar="N", help="keep only each video's N best detections (default: all)")
    add("--closed-set", action="store_true", help="assume the classes cover every action, as benchmarks do")
    add("--encoder", choices=_ENCODERS, help="siglip2 is slower than clip, the default, but names better")
    add("--features", type=Path, metavar="PATH", help="precomputed features, if the model needs them (I3D)")
    add("--fps", type=_frame_rate, metavar="RATE", help="the frame rate of frame folders and raw streams")
    add("--device", choices=_DEVICES, default="auto", help="where to compute (default: a GPU if usable)")
    add("--trust", action="store_true", help="allow a model that loads custom code or an unknown encoder")


def _add_convert_options(add: _AddArgument) -> None:
    add("source", type=Path, metavar="SOURCE", help="a file or a folder of files; the format is detected")
    add("-o", "--output", type=Path, required=True, metavar="FILE", help="the file to write")
    add("--fps", type=_frame_rate, metavar="RATE", help="the frame rate, if times are given in frames")
    add("--videos", type=Path, metavar="DIR", help="the videos' folder, to read their names and frame rates")
    columns = "which columns of a table to read, such as video=clip,label=act,start=from,end=to"
    add("--columns", metavar="NAME=COLUMN,...", help=columns)
    add("--classes", type=Path, metavar="FILE", help="a list that names coded labels, as in `c092 Cooking`")
    add("--tiers", nargs="+", default=[], metavar="NAME", help="ELAN tiers or VIA or CVAT attributes to read")
    add("--to", choices=["csv", "label-studio"], default="csv", help="the output format (default: csv)")
    add("--url", metavar="PREFIX", help="the URL under which Label Studio finds the videos")
    add("--force", action="store_true", help="let -o replace an existing file")


def _add_score_options(add: _AddArgument) -> None:
    add("truth", type=Path, help="annotations: CSV (video,label,start,end), or any format `convert` reads")
    add("predictions", type=Path, help="CSV (video,label,start,end,score) or ActivityNet JSON")
    tiou = "the tIoU thresholds to average over (default: 0.3 0.4 0.5 0.6 0.7)"
    add("--tiou", type=_tiou, nargs="+", default=[0.3, 0.4, 0.5, 0.6, 0.7], help=tiou)
    add("--subset", help="the subset to score, such as test (default: that of the predicted videos)")
    add("--classes", nargs="+", default=[], metavar="NAME", help="score only these classes")
    add("--json", action="store_true", help="print a JSON object instead of a table")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="mgca", description="Open-vocabulary temporal action localization.")
    commands = parser.add_subparsers(dest="command", required=True)

    def command(name: str, description: str) -> _AddArgument:
        return commands.add_parser(name, help=description, description=description).add_argument

    _add_detect_options(command("detect", "Find when named actions happen in videos."))

    add = command("train", "Train a model on a folder of labelled videos, and score it.")
    add("folder", type=Path, metavar="DIR", help="a folder with annotations.csv and videos/")
    add("-o", "--output", type=Path, required=True, metavar="FILE", help="the model file to write")
    add("--params", type=Path, metavar="FILE", help="a params.yaml (default: the one that comes with mgca)")
    add("--encoder", choices=_ENCODERS, help="the image encoder (default: `features.clip` in the params)")
    add("--device", choices=_DEVICES, help="where to compute (default: `device` in the params)")

    add = command("info", "Print a model's classes, threshold and scores.")
    add("model", type=Path, metavar="MODEL", help="the model file")

    add = command("init", "Create a DVC project for training and evaluation, without cloning the repository.")
    add("folder", type=Path, metavar="DIR", help="the new project's folder")

    _add_score_options(
        command("score", "Compute the mAP of any detector's predictions, as ActivityNet does.")
    )
    _add_convert_options(
        command("convert", "Convert a labelling tool's or a dataset's files to annotations.csv.")
    )

    add = command("check", "List every problem with a dataset, and summarize its classes and lengths.")
    add("folder", type=Path, metavar="DIR", help="the dataset's folder")
    dataset = "the entry of `datasets` in params.yaml to use (default: the one for this folder, or custom)"
    add("--dataset", metavar="NAME", help=dataset)

    add = command("clean", "Free disk space: delete a project's unused results, or outside one, your cache.")
    add("--dry-run", action="store_true", help="only report how much space would be freed")

    add = command("download", "Download a benchmark's annotations, class splits and video features.")
    add("benchmark", choices=list(BENCHMARKS), help="the benchmark to download")
    add("--to", type=Path, metavar="DIR", help="the dataset's folder (default: data/BENCHMARK)")
    owned = "use an archive or folders that you already have; folders are linked, not copied"
    add("--from", dest="owned", type=Path, nargs="+", action="extend", default=[], metavar="PATH", help=owned)
    add("--mirror", metavar="URL", help="download from this server instead of the original hosts")

    add = command(
        "cluster", "Run a Ray node until stopped, with token authentication and no dashboard or telemetry."
    )
    add("--join", metavar="HOST:PORT", help="the head node's address (default: start the head node)")
    add("--ip", default="127.0.0.1", help="this node's address (default: %(default)s)")
    add("--port", type=int, default=6379, help="the head node's port (default: %(default)s)")
    add("--cores", type=int, help="how many cores to offer (default: all that are available)")
    return parser


def main(argv: Sequence[str] | None = None) -> None:
    args = _parser().parse_args(argv)
    from mgca.errors import exit_on_bad_input, ignore_closed_pipes
    from mgca.resources import collect_garbage_rarely

    collect_garbage_rarely()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    writes_files = vars(args).get("output") or vars(args).get("clips")
    with exit_on_bad_input(), ignore_closed_pipes() if writes_files else nullcontext():
        import_module(f"mgca.cli.{args.command}").run(args)
