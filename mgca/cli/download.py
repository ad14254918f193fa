"""`mgca download`"""

from argparse import Namespace
from dataclasses import replace
from pathlib import Path

from mgca.data.benchmarks import BENCHMARKS, CLIP_FEATURES
from mgca.data.download.benchmark import Download
from mgca.data.download.owned import is_there
from mgca.errors import InputError


def run(args: Namespace) -> None:
    benchmark, root = BENCHMARKS[args.benchmark], args.to or Path("data", args.benchmark)
    if args.mirror:
        if not args.mirror.startswith(("http://", "https://")):
            raise InputError(f"--mirror {args.mirror}: start it with http:// or https://, or use --from.")
        base = args.mirror.rstrip("/").replace("{", "%7B").replace("}", "%7D")
        splits = f"{base}/{benchmark.name}/{{folder}}/{{file}}"
        benchmark = replace(benchmark, archive_url=f"{base}/{benchmark.archive}", splits_url=splits)
    download = Download(benchmark, root, args.owned)
    if download.lacks_images():
        print(benchmark.by_hand(root), flush=True)
    download.run()
    print(f"{root} has the annotations, the class splits and the video features.")
    if not download.lacks_images() and not args.to:
        ready = f" {benchmark.ready_images}" * is_there(root / CLIP_FEATURES)
        print(f"Next: `mgca check {root}`")
        print(f"Then: `dvc exp run -S dataset={benchmark.name}{ready}`")
