"""`mgca score`"""

import json
import sys
from argparse import Namespace

from mgca.data.annotations import read_predictions, read_truth
from mgca.data.findings import Findings
from mgca.errors import InputError
from mgca.scoring.comparison import compare


def run(args: Namespace) -> None:
    tiou, findings = sorted(set(args.tiou)), Findings()
    truth, predictions = read_truth(args.truth, findings), read_predictions(args.predictions, findings)
    Findings([error for error in findings.errors if error not in truth.faults]).stop_on_errors()
    for note in findings.warnings:
        print(f"note: {note}", file=sys.stderr)
    try:
        result = compare(truth, predictions, (args.truth, args.predictions), tiou, args.subset, args.classes)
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
