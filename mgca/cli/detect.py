"""`mgca detect`"""

import os
import sys
from argparse import Namespace
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from mgca.data.names import name_key
from mgca.data.video_index import VideoIndex
from mgca.detect.api import ActionFinder, Answer
from mgca.detect.cache import holds_one_video
from mgca.detect.clips import prepare_folder, write_clips
from mgca.detect.overwriting import require_no_input, require_replaceable
from mgca.detect.shortlist import TOP
from mgca.detect.totals import totals
from mgca.detect.writers import SUFFIXES, files_of, write
from mgca.errors import InputError
from mgca.io.files import cache_folder
from mgca.io.frame_folder import numbered_series
from mgca.run.meaning import load_meanings, save_meanings
from mgca.run.reuse import key_of

_NEAR_MISSES = 3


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
    return inside or sorted(item.path for item in index.items)[:1] or [folder]  # whose error says why


def _videos(places: Sequence[Path], fps: float | None) -> dict[str, Path]:
    """By file name without suffix, or by path where two would share that."""
    paths = (path for place in places for path in (_videos_in(place, fps) if place.is_dir() else [place]))
    found = {path.absolute(): path for path in paths}.values()
    stems = {path: (path.name or path.resolve().name) if path.is_dir() else path.stem for path in found}
    counts = Counter(stems.values())
    return {
        os.fsencode(stem if counts[stem] == 1 else path.as_posix()).decode(errors="replace"): path
        for path, stem in stems.items()
    }


def _check_paths(args: Namespace, videos: Mapping[str, Path], examples: Sequence[Path]) -> None:
    lists = [Path(given) for given in args.classes or [] if given.lower().endswith(".txt")]
    inputs = [*videos.values(), *lists, *filter(None, [args.model, args.features])]
    for output in args.output:
        if output.suffix.lower() not in SUFFIXES or output.is_dir():
            raise InputError(f"{output}: the suffix chooses the format. Name a file: {', '.join(SUFFIXES)}.")
        for file in files_of(output, videos, len(videos) > 1):
            require_no_input(file, examples, "Give -o another name.")
        if not args.force:
            require_replaceable(files_of(output, videos, len(videos) > 1), inputs)
        output.parent.mkdir(parents=True, exist_ok=True)
    for warning in prepare_folder(args.clips, args.videos) if args.clips else []:
        print(f"warning: {warning}", file=sys.stderr)
    if args.clips and args.examples and args.clips.resolve() == args.examples.resolve():
        print(f"warning: clips in {args.clips} may be taken for examples. Check them first.", file=sys.stderr)
    if args.features and len(videos) > 1:
        if holds_one_video(args.features):
            raise InputError(f"{args.features} is one video's features. For several videos, give a folder.")
        [(stem, count)] = Counter(path.stem.casefold() for path in videos.values()).most_common(1)
        if count > 1:
            raise InputError(
                f"{count} videos are named {stem}, so their features cannot be told apart. Run each alone."
            )


def _print(name: str, answer: Answer, cut: float, top: int) -> None:
    shown, passing = answer.best(cut, top).detections, len(answer.best(cut, 0).detections)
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
    if passing > len(shown):
        print(f"These are the best {len(shown)} of {passing}; --top 0 gives all.")


@contextmanager
def _carrying_on(failed: list[Path], path: Path) -> Iterator[None]:
    try:
        yield
    except (InputError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        failed.append(path)


def run(args: Namespace) -> None:
    # The cache is keyed by what the code means, which takes a tenth of a short answer to work out.
    load_meanings(meanings := cache_folder() / f"{key_of(__file__)}.json")
    videos, finder = _videos(args.videos, args.fps), ActionFinder(args.model, args.device, args.trust)
    finder.check(args.features, args.closed_set, args.examples)
    shown = finder.examples(args.examples, args.fps)
    _check_paths(args, videos, examples := shown.examples.files if shown else [])
    names = finder.names(args.classes, shown)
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
    top = TOP if args.top is None else args.top
    answers, failed = {}, list[Path]()
    for name, path in videos.items():
        with _carrying_on(failed, path):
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
            _print(name, answers[name], cut, top)
    for output in args.output if answers else []:
        with _carrying_on(failed, output):
            for path in write(output, answers, len(videos) > 1, cut, top):
                print(f"Wrote {path}", file=sys.stderr)
    for name, answer in answers.items() if args.clips else []:
        with _carrying_on(failed, answer.video):
            if clips := write_clips(args.clips, name, answer.best(cut, top), [*videos.values(), *examples]):
                print(f"Cut {len(clips)} from {name} into {args.clips}", file=sys.stderr)
    if answers and len(videos) > 1:
        print(f"\n{totals(answers.values(), names, cut, top)}")
    with suppress(OSError):  # a cache that holds every answer need not be writable
        save_meanings(meanings)
    if failed:
        raise InputError(f"these failed, as said above: {', '.join(map(str, failed))}")
