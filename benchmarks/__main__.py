"""Time the work that users wait for, or print one of the tables that the docs publish."""

from argparse import REMAINDER, ArgumentParser
from pathlib import Path

from benchmarks import timing
from benchmarks.rows import ROWS
from mgca.errors import exit_on_bad_input


def build_parser() -> ArgumentParser:
    parser = ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=ROWS, help="what to time (default: all)")
    parser.add_argument(
        "--against", metavar="COMMIT", help="also time this commit, in turn with the checkout"
    )
    parser.add_argument("--rounds", type=int, default=3, help="runs of each row, of which the fastest counts")
    parser.add_argument("--scale", type=float, default=1, help="multiply the amount of work by this")
    parser.add_argument("--device", choices=["auto", "cpu", "cuda"], default="auto")

    commands = parser.add_subparsers(dest="command")
    commands.add_parser("gpu", help=f"run the CUDA tests, time the GPU, and write {timing.GPU_REPORT}")
    encoders = commands.add_parser(
        "encoders", help="compare our image encoder with open_clip and ONNX Runtime"
    )
    encoders.add_argument("videos", nargs="+", type=Path)
    recordings = commands.add_parser("recordings", help="time `mgca detect` on hours of cached features")
    recordings.add_argument("video", type=Path, help="a real video, whose features are repeated")
    recordings.add_argument("options", nargs=REMAINDER, help="options of `mgca detect`, such as --classes")
    examples = commands.add_parser("examples", help="score detection from 0, 1 and 3 examples of each class")
    examples.add_argument("dataset", type=Path, help="the dataset's folder")
    commands.add_parser("threshold", help="score the default threshold, after `dvc repro table@improvements`")
    scorer = commands.add_parser(
        "scorer", help="fit the scorer's weights, and rewrite mgca/decoding/weights.py"
    )
    scorer.add_argument(
        "root", type=Path, help="a folder with the datasets that benchmarks/scorer_data.py lists"
    )
    return parser


def main(arguments: list[str] | None = None) -> None:
    args = build_parser().parse_args(arguments)
    # The subcommands are imported on demand, so that timing needs neither torch nor mgca's internals.
    if args.command == "encoders":
        from benchmarks.encoders import print_encoders

        print_encoders(args.videos)
    elif args.command == "recordings":
        from benchmarks.recordings import print_recordings

        print_recordings(args.video, args.options)
    elif args.command == "examples":
        from benchmarks.accuracy import print_examples

        print_examples(args.dataset)
    elif args.command == "threshold":
        from benchmarks.accuracy import print_threshold

        print_threshold()
    elif args.command == "scorer":
        from benchmarks.scorer import fit_and_report

        fit_and_report(args.root)
    elif args.command == "gpu":
        timing.write_gpu_report()
    else:
        scales = dict.fromkeys(args.rows, args.scale)
        for line in timing.time_rows(scales, args.device, args.rounds, args.against):
            print(line, flush=True)


if __name__ == "__main__":
    with exit_on_bad_input():
        main()
