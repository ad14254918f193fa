"""`mgca score`"""

import json
import sys
from argparse import Namespace

from mgca.data.annotations import read_predictions, read_truth
from mgca.data.findings import Findings
from mgca.data.instances import require_seconds
from mgca.data.names import video_key
from mgca.errors import InputError
from mgca.scoring.comparison import compare


def run(args: Namespace) -> None:
    tiou, findings = sorted(set(args.tiou)), Findings()
    truth, predictions = read_truth(args.truth, findings), read_predictions(args.predictions, findings)
    for entry in (*truth.entries, *predictions):
        if entry.end < entry.start:
            findings.errors.append(f"{entry.place}: {entry.reversal}.")
    findings.stop_on_errors()
    durations = {video_key(name): one.duration for name, one in truth.videos.items() if one.duration}
    for path, entries in ((args.truth, truth.entries), (args.predictions, predictions)):
        lasts = {name: durations.get(video_key(name)) for name in {one.video for one in entries}}
        require_seconds(path, entries, {name: duration for name, duration in lasts.items() if duration})
    try:
        result = compare(truth, predictions, tiou, args.subset, args.classes)
    except InputError as error:
        raise InputError(f"scoring {args.predictions} against {args.truth}: {error}") from None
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
