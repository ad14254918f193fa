"""Times what users wait for, at HEAD and at an earlier commit, and prints a Markdown table."""

import argparse
import tempfile
from pathlib import Path

from benchmarks.against.checkout import Checkout
from benchmarks.against.rows import GROUPS, Row


def _line(row: Row, checkouts: list[Checkout]) -> str:
    """They take turns, so that a slow spell hits both, and each one's best round counts."""
    rounds = [[row.seconds(checkout) for checkout in checkouts] for _ in range(row.rounds)]
    earlier, now = map(min, zip(*rounds, strict=True))
    cells = [f"{row.amount / time:.1f}" if row.amount else f"{time:.1f} s" for time in (earlier, now)]
    aim = f"{row.aim:g}×{': **missed**' * (earlier / now < row.aim)}" if row.aim else ""
    return f"| {row.title} | {' | '.join(cells)} | {earlier / now:.2f}× | {aim} |"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.against", description=__doc__)
    parser.add_argument("commit", help="the earlier one")
    parser.add_argument("--rows", nargs="+", choices=GROUPS, default=GROUPS, help="(default: all)")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        checkouts = [
            Checkout.of(args.commit, Path(scratch, "earlier")),
            Checkout.of("HEAD", Path(scratch, "now")),
        ]
        print(f"| work | {args.commit} | now | speed-up | aim over 0.2.0 |\n|---|--:|--:|--:|--:|")
        for name in args.rows:
            (folder := Path(scratch, name)).mkdir()
            for row in GROUPS[name](folder):
                print(_line(row, checkouts), flush=True)


if __name__ == "__main__":
    main()
