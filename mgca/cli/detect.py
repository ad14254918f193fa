"""`mgca detect`: checks the options, searches each video, and prints and writes the detections."""

import sys
from argparse import Namespace
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

from mgca.data.class_names import name_key
from mgca.detect.api import ActionFinder
from mgca.detect.cache import holds_one_video
from mgca.detect.clips import prepare_clips_folder, write_clips
from mgca.detect.examples import ExampleFinder
from mgca.detect.overwriting import is_replaceable, overwrite_error, require_not_input, save_output
from mgca.detect.terminal import print_detections, totals_table
from mgca.detect.videos import find_videos
from mgca.detect.writers import SUFFIXES, output_files, write
from mgca.errors import Guard, InputError, batch
from mgca.io.files import require_writable
from mgca.io.storage import file_digest


def _check_outputs(args: Namespace, videos: Mapping[str, Path], inputs: Sequence[Path]) -> set[str]:
    """Refuse any output that cannot be written. Return the hashes of the files that `--force` may replace."""
    for output in args.output:
        if output.suffix.lower() not in SUFFIXES:
            raise InputError(f"{output}: the suffix chooses the format. Use one of {', '.join(SUFFIXES)}.")
    files = [file for output in args.output for file in output_files(output, videos, len(videos) > 1)]
    require_not_input(files, inputs, "-o")
    for file in files:
        require_writable(file)
        if not (args.force or is_replaceable(file)):
            raise overwrite_error(file, "-o")
    if args.clips and args.examples:  # A later run would take the unchecked clips for examples.
        require_not_input([args.clips], [args.examples], "--clips")
    return {file_digest(file) for file in files if args.force and file.is_file()}


def _check_features(features: Path | None, videos: Mapping[str, Path]) -> None:
    if features and len(videos) > 1:
        if holds_one_video(features):
            raise InputError(f"{features} is one video's features. For several videos, give a folder.")
        [(stem, count)] = Counter(path.stem.casefold() for path in videos.values()).most_common(1)
        if count > 1:
            raise InputError(
                f"{count} videos are named {stem}, so their features are ambiguous. Run each alone."
            )


def _prepare_names(finder: ActionFinder, names: Sequence[str], examples: ExampleFinder | None) -> None:
    """Encode the names and examples first, so that their errors are not blamed on a video, and list them."""
    finder.vocabulary(*names)
    notes = {name: " (trained)" for name in names if name_key(name) in finder.trained}
    if examples:
        for warning in examples.warnings(names):
            print(f"warning: {warning}", file=sys.stderr)
        examples.prepare(names)
        notes |= {name: " (by example)" for name in names if examples.handles(name)}
    print("Looking for:", "; ".join(name + notes.get(name, "") for name in names), file=sys.stderr)


def _detect(args: Namespace, guard: Guard) -> None:
    videos = find_videos(args.videos, args.fps, guard)
    finder = ActionFinder(args.model, args.device, args.trust, args.encoder)
    finder.check(args.features, args.closed_set, args.examples)
    examples = finder.examples(args.examples, args.fps)
    inputs = [*videos.values(), *(examples.examples.files if examples else [])]
    inputs += [Path(name) for name in args.classes or [] if name.lower().endswith(".txt")]
    inputs += filter(None, [args.model, args.features])
    _check_features(args.features, videos)
    save = partial(save_output, forced=_check_outputs(args, videos, inputs))
    names = finder.names(args.classes, examples)
    if args.clips:
        prepare_clips_folder(args.clips, names)
    _prepare_names(finder, names, examples)

    threshold = finder.min_score if args.min_score is None else args.min_score
    classes, repeats, top = names if args.classes else None, threshold == 0, args.top or 0
    answers = {}
    for name, path in videos.items():
        with guard(path):
            answers[name] = finder.ask(
                path, classes, args.closed_set, args.features, repeats, args.examples, args.fps
            )
        if name in answers:
            print_detections(name, answers[name], threshold, args.top)
    if not answers:
        return

    for output in dict.fromkeys(args.output):
        for path in write(output, answers, len(videos) > 1, threshold, top, save, guard):
            print(f"Wrote {path}", file=sys.stderr)
    if args.clips:
        for name, answer in answers.items():
            with guard(answer.video):
                if clips := write_clips(args.clips, name, answer.best(threshold, top), inputs, args.force):
                    print(f"Cut {len(clips)} from {name} into {args.clips}", file=sys.stderr)
    if len(videos) > 1:
        print(f"\n{totals_table(answers.values(), names, threshold, top)}")


def run(args: Namespace) -> None:
    with batch() as guard:
        _detect(args, guard)
