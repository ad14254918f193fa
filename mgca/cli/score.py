"""`mgca score` prints the AP of a file of predictions against a file of annotations."""

import json
import sys
from argparse import Namespace

import numpy as np

from mgca.data.annotations import read_predictions, read_truth
from mgca.data.findings import Findings
from mgca.errors import InputError
from mgca.scoring.comparison import compare


def run(args: Namespace) -> None:
    tiou, findings = sorted(set(args.tiou)), Findings()
    truth, predictions = read_truth(args.truth, findings), read_predictions(args.predictions, findings)
    # A fault in one video's annotations is left to `compare`, which knows whether that video is scored.
    Findings([error for error in findings.errors if error not in truth.faults]).stop_on_errors()
    for note in findings.warnings:
        print(f"note: {note}", file=sys.stderr)
    paths = args.truth, args.predictions
    try:
        by_class, notes = compare(truth, predictions, paths, tiou, args.subset, args.classes)
    except InputError as error:
        raise InputError(f"scoring {args.predictions} against {args.truth}: {error}") from None
    for note in notes:
        print(f"note: {note}", file=sys.stderr)

    ap = np.array(list(by_class.values()))
    if args.json:
        summary = {"mAP": ap.mean(), "tiou": tiou, "mAP_by_tiou": ap.mean(axis=0), "AP": by_class}
        print(json.dumps(summary, indent=1, default=np.ndarray.tolist))
        return
    width = max(len(name) for name in [*by_class, "tIoU"])
    print("tIoU".ljust(width), *(f"{threshold:7g}" for threshold in tiou), "   mean")
    for name, values in [*by_class.items(), ("mAP", ap.mean(axis=0))]:
        print(name.ljust(width), *(f"{value:7.2f}" for value in (*values, values.mean())))
