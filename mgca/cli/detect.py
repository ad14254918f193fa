"""`mgca detect`"""

import sys
from argparse import Namespace
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from mgca.data.names import name_key
from mgca.data.video_index import VideoIndex
from mgca.detect.api import ActionFinder, Answer
from mgca.detect.cache import holds_one_video
from mgca.detect.clips import prepare_folder, write_clips
from mgca.detect.naming import named
from mgca.detect.overwriting import is_replaceable, not_ours, require_no_input, save
from mgca.detect.totals import totals
from mgca.detect.writers import SUFFIXES, files_of, write
from mgca.errors import Guard, InputError, batch
from mgca.io.files import cache_folder, require_writable
from mgca.io.frame_folder import numbered_series
from mgca.io.storage import file_digest
from mgca.run.meaning import load_meanings, save_meanings
from mgca.run.reuse import key_of

_NEAR_MISSES = 3
_LISTED = 50  # of each video in the terminal, unless --top says how many


def _videos_in(folder: Path, fps: float | None) -> list[Path]:
    """Or else the folder itself, as frames. Its subfolders may then hold their masks or thumbnails."""
    index, own = (
        VideoIndex(folder),
        max(map(len, numbered_series(one.name for one in folder.iterdir())), default=0),
    )
    if own and all(one.path.is_dir() and len(list(one.path.iterdir())) <= own for one in index.items):
        return [folder]
    inside, remarks = index.unasked(fps)
    for remark in remarks:
        print(f"warning: {remark}", file=sys.stderr)
    folders = sorted(item.path for item in index.items if item.path.is_dir())
    return inside or folders[:1] or [folder]  # whose error says why


def _videos(places: Sequence[Path], fps: float | None, guard: Guard) -> dict[str, Path]:
    paths = []
    for place in places:
        with guard(place):
            paths += _videos_in(place, fps) if place.is_dir() else [place]
    return named(paths)


def _check_outputs(args: Namespace, videos: Mapping[str, Path], inputs: Sequence[Path]) -> set[str]:
    """Returns the digests of the files that `--force` gives up, as they are before the work."""
    for output in args.output:
        if output.suffix.lower() not in SUFFIXES:
            raise InputError(f"{output}: the suffix chooses the format. Name a file: {', '.join(SUFFIXES)}.")
    files = [file for output in args.output for file in files_of(output, videos, len(videos) > 1)]
    require_no_input(files, inputs, "-o")
    for file in files:
        require_writable(file)
        if not (args.force or is_replaceable(file)):
            raise not_ours(file, "-o")
    if args.clips and args.examples:  # A later run would take the unchecked clips for examples.
        require_no_input([args.clips], [args.examples], "--clips")
    return {file_digest(file) for file in files if args.force and file.is_file()}


def _check_features(args: Namespace, videos: Mapping[str, Path]) -> None:
    if args.features and len(videos) > 1:
        if holds_one_video(args.features):
            raise InputError(f"{args.features} is one video's features. For several videos, give a folder.")
        [(stem, count)] = Counter(path.stem.casefold() for path in videos.values()).most_common(1)
        if count > 1:
            raise InputError(
                f"{count} videos are named {stem}, so their features cannot be told apart. Run each alone."
            )


def _print(name: str, answer: Answer, cut: float, top: int | None) -> None:
    shown = answer.best(cut, _LISTED if top is None else top).detections
    passing = Counter(one.label for one in answer.detections if one.score >= cut)
    print(f"\n{name} ({answer.duration:.1f} s)")
    if not passing:
        shown = answer.detections[:_NEAR_MISSES]
        print(f"Nothing scores {cut:.3g} or more.{' The best guesses:' if shown else ''}")
    width, mark = (
        max([len("label"), *(len(one.label) for one in shown)]),
        "" if passing else "  below the cut",
    )
    if shown:
        print(f"{'start':>8} {'end':>8}  {'label':{width}}  score")
    for one in shown:
        print(f"{one.start:8.2f} {one.end:8.2f}  {one.label:{width}}  {one.score:5.2f}{mark}")
    if passing.total() > len(shown):
        rest = "-o and --clips get all, and --top 0 lists all" if top is None else "--top leaves out the rest"
        print(f"These are the best {len(shown)} of {passing.total()}; {rest}.")
        print("Found:", "; ".join(f"{label} ({count})" for label, count in passing.most_common()))


def run(args: Namespace) -> None:
    with batch() as guard:
        _detect(args, guard)


def _detect(args: Namespace, guard: Guard) -> None:
    # The cache is keyed by what the code means, which takes a tenth of a short answer to work out.
    load_meanings(meanings := cache_folder() / f"{key_of(__file__)}.json")
    videos, finder = _videos(args.videos, args.fps, guard), ActionFinder(args.model, args.device, args.trust)
    finder.check(args.features, args.closed_set, args.examples)
    shown = finder.examples(args.examples, args.fps)
    inputs = [*videos.values(), *(shown.examples.files if shown else [])]
    inputs += [Path(given) for given in args.classes or [] if given.lower().endswith(".txt")]
    inputs += filter(None, [args.model, args.features])
    _check_features(args, videos)
    forced = _check_outputs(args, videos, inputs)
    names = finder.names(args.classes, shown)
    if args.clips:
        prepare_folder(args.clips, names)
    finder.vocabulary(*names)  # a fault here is not any one video's
    card = finder.card
    trained = set(map(name_key, card.classes)) if card and card.network.classifier else set()
    marks = {name: " (trained)" for name in names if name_key(name) in trained}
    if shown:
        for remark in shown.remarks(names):
            print(f"warning: {remark}", file=sys.stderr)
        shown.prepare(names)
        marks |= {name: " (by example)" for name in names if shown.answers(name)}
    listed = (name + marks.get(name, "") for name in names)
    print(f"Looking for: {'; '.join(listed)}", file=sys.stderr)
    cut = finder.min_score if args.min_score is None else args.min_score
    top, answers = args.top or 0, {}
    for name, path in videos.items():
        with guard(path):
            answers[name] = finder.ask(
                path,
                args.classes and names,
                args.closed_set,
                args.features,
                cut == 0,
                args.examples,
                args.fps,
            )
        if name in answers:
            _print(name, answers[name], cut, args.top)
    for output in dict.fromkeys(args.output) if answers else []:
        for path in write(output, answers, len(videos) > 1, cut, top, partial(save, forced=forced), guard):
            print(f"Wrote {path}", file=sys.stderr)
    for name, answer in answers.items() if args.clips else []:
        with guard(answer.video):
            if clips := write_clips(args.clips, name, answer.best(cut, top), inputs, args.force):
                print(f"Cut {len(clips)} from {name} into {args.clips}", file=sys.stderr)
    if answers and len(videos) > 1:
        print(f"\n{totals(answers.values(), names, cut, top)}")
    with suppress(OSError):  # a cache that holds every answer need not be writable
        save_meanings(meanings)
