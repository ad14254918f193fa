"""Parses the command line. A command's imports wait until it runs, so that `--help` answers at once."""

import argparse
import gc
import io
import re
import sys
from collections.abc import Sequence
from contextlib import nullcontext
from fractions import Fraction
from importlib import import_module
from pathlib import Path

from mgca.data.benchmarks import BENCHMARKS


def _threshold(text: str) -> float:
    try:
        if 0 < float(text) <= 1:
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(
        f"{text!r} is not a tIoU. Give a number above 0 and at most 1, such as 0.5"
    )


def _share(text: str) -> float:
    if not 0 <= float(text) <= 1:
        raise argparse.ArgumentTypeError(f"{text!r} must be between 0 and 1")
    return float(text)


def _count(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"{text!r} must be a whole number, 0 or more")
    return int(text)


def _rate(text: str) -> float:
    if re.fullmatch(r"\d{1,9}([.,]\d{1,20}|/[1-9]\d{0,9})?", text) and (
        rate := Fraction(text.replace(",", "."))
    ):
        return float(rate)
    raise argparse.ArgumentTypeError(
        f"{text!r} is no rate. Give frames a second, such as 25, 29.97 or 30000/1001"
    )


def _add_detect(detect: argparse.ArgumentParser) -> None:
    add = detect.add_argument
    add(
        "videos",
        type=Path,
        nargs="+",
        metavar="VIDEO",
        help="video files, folders of them, or folders of frames",
    )
    add(
        "--fps",
        type=_rate,
        metavar="RATE",
        help="the rate of folders of frames and of bare streams, such as 25 or 30000/1001",
    )
    add(
        "--classes",
        nargs="+",
        action="extend",
        metavar="NAME",
        help="names, or a .txt file of them (default: the model's own)",
    )
    add("--examples", type=Path, metavar="DIR", help="a few labelled instances, or a folder of clips a class")
    add("--model", type=Path, metavar="FILE", help="a trained model (default: CLIP alone)")
    add(
        "-o",
        "--output",
        type=Path,
        action="append",
        default=[],
        help=".json, .csv, .vtt, .eaf or .html; may repeat",
    )
    add("--clips", type=Path, metavar="DIR", help="cut each detection to an MP4, in a folder for its class")
    add("--force", action="store_true", help="let -o and --clips replace files that were edited")
    add("--min-score", type=_share, metavar="X", help="the least score to report")
    add("--top", type=_count, metavar="N", help="keep only the best N of each video (default: all)")
    add("--closed-set", action="store_true", help="decode as the pipeline does: the names cover every action")
    add(
        "--features",
        type=Path,
        metavar="PATH",
        help="the videos' features, for a model trained on I3D or the like",
    )
    add("--device", choices=["auto", "cpu", "cuda"], default="auto")
    add(
        "--trust",
        action="store_true",
        help="let the model run the code, and load the encoders, that it names",
    )


def _add_convert(convert: argparse.ArgumentParser) -> None:
    add = convert.add_argument
    add("source", type=Path, metavar="SOURCE", help="a file, or a folder of them; its format is recognized")
    add("-o", "--output", type=Path, required=True, metavar="FILE", help="the file to write")
    add(
        "--fps",
        type=_rate,
        metavar="RATE",
        help="the rate of times in frames, such as 25 or 30000/1001",
    )
    add("--videos", type=Path, metavar="DIR", help="the videos, for their names and their own rates")
    add("--columns", metavar="NAME=COLUMN,...", help="any table's: video=clip,label=act,start=from,end=to")
    add("--classes", type=Path, metavar="FILE", help="the names of labels that are codes: `c092 Cooking`")
    add(
        "--tiers",
        nargs="+",
        default=[],
        metavar="NAME",
        help="the ELAN tiers, or the VIA or CVAT attributes, to read",
    )
    add("--to", choices=["csv", "label-studio"], default="csv", help="what to write (default: %(default)s)")
    add("--url", metavar="PREFIX", help="where Label Studio finds the folder of videos")
    add("--force", action="store_true", help="let -o replace a file")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="mgca", description="Open-vocabulary temporal action localization.")
    commands = parser.add_subparsers(dest="command", required=True)
    about = "Find when named actions happen in videos."
    _add_detect(commands.add_parser("detect", help=about, description=about))

    about = "Train a model on a folder of labelled videos, and say how good it is."
    train = commands.add_parser("train", help=about, description=about)
    train.add_argument("folder", type=Path, metavar="DIR", help="holds annotations.csv and videos/")
    train.add_argument("-o", "--output", type=Path, required=True, metavar="FILE", help="the model to write")
    train.add_argument("--params", type=Path, metavar="FILE", help="a params.yaml (default: the shipped one)")
    train.add_argument("--device", choices=["auto", "cpu", "cuda"], help="(default: that of the params)")

    about = "Print a model's classes, its cut and its scores."
    commands.add_parser("info", help=about, description=about).add_argument(
        "model", type=Path, metavar="MODEL"
    )

    about = "Lay out a DVC project, to train and evaluate without a checkout."
    commands.add_parser("init", help=about, description=about).add_argument(
        "folder", type=Path, metavar="DIR"
    )

    about = "Score any detector's predictions: mAP in percent, by ActivityNet's rules."
    score = commands.add_parser("score", help=about, description=about)
    score.add_argument("truth", type=Path, help="CSV (video,label,start,end), or what `convert` reads")
    score.add_argument("predictions", type=Path, help="CSV (video,label,start,end,score) or ActivityNet JSON")
    score.add_argument(
        "--tiou",
        type=_threshold,
        nargs="+",
        default=[0.3, 0.4, 0.5, 0.6, 0.7],
        help="thresholds to average over (default: 0.3 to 0.7 by 0.1)",
    )
    score.add_argument("--subset", help="the truth's subset to score (default: the predictions' own)")
    score.add_argument("--classes", nargs="+", default=[], metavar="NAME", help="score these classes alone")
    score.add_argument("--json", action="store_true", help="print a JSON object in place of a table")

    about = "Turn a labelling tool's or a dataset's files into annotations.csv."
    _add_convert(commands.add_parser("convert", help=about, description=about))

    about = "Report every problem with a dataset, and sum up its classes and lengths."
    check = commands.add_parser("check", help=about, description=about)
    check.add_argument("folder", type=Path, metavar="DIR", help="the dataset's folder")
    check.add_argument(
        "--dataset", metavar="NAME", help="its block in params.yaml (default: the folder's own, else custom)"
    )

    about = "Free disk space: in a project, the stored jobs that nothing uses; elsewhere, your cache."
    clean = commands.add_parser("clean", help=about, description=about)
    clean.add_argument("--dry-run", action="store_true", help="free nothing")

    about = "Get a benchmark's annotations, class splits and video features."
    download = commands.add_parser("download", help=about, description=about)
    download.add_argument("benchmark", choices=list(BENCHMARKS))
    download.add_argument(
        "--to", type=Path, metavar="DIR", help="the dataset's folder (default: data/BENCHMARK)"
    )
    download.add_argument(
        "--from",
        dest="owned",
        type=Path,
        nargs="+",
        action="extend",
        default=[],
        metavar="PATH",
        help="the archive, or folders that you already have: they are linked, not copied",
    )
    download.add_argument("--mirror", metavar="URL", help="a server to use in place of the published hosts")

    about = (
        "Run one node of a Ray cluster until it is stopped, with a token and without dashboard or statistics."
    )
    cluster = commands.add_parser("cluster", help=about, description=about)
    cluster.add_argument(
        "--join", metavar="HOST:PORT", help="the first node's address (default: be the first)"
    )
    cluster.add_argument("--ip", default="127.0.0.1", help="this node's address (default: %(default)s)")
    cluster.add_argument(
        "--port", type=int, default=6379, help="the first node's port (default: %(default)s)"
    )
    cluster.add_argument("--cores", type=int, help="how many to offer (default: all that it may use)")
    return parser


def main(argv: Sequence[str] | None = None) -> None:
    args = _parser().parse_args(argv)
    gc.set_threshold(100_000)  # the imports would otherwise be searched for garbage again and again

    from mgca.errors import despite_closed_pipes, exit_on_bad_input

    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    writes_files = vars(args).get("output") or vars(args).get("clips")
    with exit_on_bad_input(), despite_closed_pipes() if writes_files else nullcontext():
        import_module(f"mgca.cli.{args.command}").run(args)
