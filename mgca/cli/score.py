"""`mgca score`"""

import json
import sys
from argparse import Namespace
from collections import Counter, defaultdict
from collections.abc import Collection

from mgca.data.annotations import read_predictions, read_truth
from mgca.data.findings import Findings, first_few
from mgca.data.names import possible_matches, video_key
from mgca.errors import InputError
from mgca.scoring.comparison import compare


def _true_names(predicted: Collection[str], true: Collection[str]) -> dict[str, str]:
    """For the predicted videos that the truth names with more or fewer folders, or with an unusual suffix."""
    spelling, taken = {video_key(name): name for name in true}, set(map(video_key, predicted))
    candidates, claims = defaultdict(list), Counter[str]()
    for key, other in sorted(possible_matches(predicted, true)):
        candidates[key].append(other)
        claims[other] += 1
    names = {}
    for name in sorted(predicted):
        own = candidates[key := video_key(name)]
        if key not in spelling and not taken.issuperset(own):
            if len(own) > 1 or claims[own[0]] > 1:
                could_be = " or ".join(first_few([spelling[other] for other in own], 5))
                raise InputError(f"it is unclear whether {name} is {could_be}. Use the same names in both.")
            names[name] = spelling[own[0]]
    return names


def run(args: Namespace) -> None:
    tiou, findings = sorted(set(args.tiou)), Findings()
    truth, predictions = read_truth(args.truth, findings), read_predictions(args.predictions, findings)
    Findings([error for error in findings.errors if error not in truth.faults]).stop_on_errors()
    for note in findings.warnings:
        print(f"note: {note}", file=sys.stderr)
    try:
        renamed = _true_names({one.video for one in predictions}, truth.videos)
        for one in predictions:
            one.video = renamed.get(one.video, one.video)
        result = compare(truth, predictions, (args.truth, args.predictions), tiou, args.subset, args.classes)
    except InputError as error:
        raise InputError(f"scoring {args.predictions} against {args.truth}: {error}") from None
    if renamed:
        pairs = first_few([f"{name} as {true}" for name, true in renamed.items()], 5)
        print(f"note: predicted videos are read by the truth's names: {', '.join(pairs)}", file=sys.stderr)
    for note in result.notes:
        print(f"note: {note}", file=sys.stderr)
    by_class = dict(zip(result.classes, result.ap, strict=True))
    if args.json:
        summary = {
            "mAP": result.ap.mean(),
            "tiou": tiou,
            "mAP_by_tiou": result.ap.mean(axis=0).tolist(),
            "AP": {name: values.tolist() for name, values in by_class.items()},
        }
        print(json.dumps(summary, indent=1))
        return
    rows = [*by_class.items(), ("mAP", result.ap.mean(axis=0))]
    width = max(4, *(len(name) for name, _ in rows))
    print("tIoU".ljust(width), *(f"{threshold:7g}" for threshold in tiou), "   mean")
    for name, values in rows:
        print(name.ljust(width), *(f"{value:7.2f}" for value in (*values, values.mean())))
