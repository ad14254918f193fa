"""`mgca train`: trains a model on a folder of labelled videos, and prints its scores."""

from argparse import Namespace

import mgca
from mgca.cli.info import describe


def run(args: Namespace) -> None:
    card = mgca.train(args.folder, args.output, args.params, args.device).card
    assert card is not None
    print(f"\n{describe(card)}\n\nWrote {args.output} and {args.output.with_suffix('.html')}")
