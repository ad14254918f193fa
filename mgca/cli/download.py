"""`mgca download` gets a benchmark's annotations, class splits and video features."""

from argparse import Namespace
from dataclasses import replace
from pathlib import Path

from mgca.data.benchmarks import BENCHMARKS, CLIP_FEATURES, VIDEOS
from mgca.data.download.benchmark import fill_folder, find_local_parts, has_data
from mgca.errors import InputError


def run(args: Namespace) -> None:
    benchmark = BENCHMARKS[args.benchmark]
    root = args.to or Path("data", args.benchmark)
    if args.mirror:
        if not args.mirror.startswith(("http://", "https://")):
            raise InputError(f"--mirror {args.mirror}: start it with http:// or https://, or use --from.")
        base = args.mirror.rstrip("/").replace("{", "%7B").replace("}", "%7D")
        splits_url = f"{base}/{benchmark.name}/{{folder}}/{{file}}"
        benchmark = replace(benchmark, archive_url=f"{base}/{benchmark.archive}", splits_url=splits_url)
    local = find_local_parts(benchmark, args.owned, root)
    has_images = VIDEOS in local or CLIP_FEATURES in local
    if not has_images:
        print(benchmark.manual_steps(root), flush=True)
    fill_folder(benchmark, local, root)
    print(f"{root} has the annotations, the class splits and the video features.")
    if has_images and not args.to:
        option = f" {benchmark.clip_files_option}" if has_data(root / CLIP_FEATURES) else ""
        print(f"Next: `mgca check {root}`")
        print(f"Then: `dvc exp run -S dataset={benchmark.name}{option}`")
