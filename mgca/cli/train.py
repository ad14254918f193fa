"""`mgca train`: trains a model on a folder of labelled videos, and prints its scores."""

import os
from argparse import Namespace

import mgca
from mgca.cli.info import describe
from mgca.devices import visibility_variables


def run(args: Namespace) -> None:
    if args.device == "cpu":  # Torch's optimizers would otherwise start CUDA, even for weights on the CPU.
        os.environ.update(visibility_variables([]))
    card = mgca.train(args.folder, args.output, args.params, args.device, args.encoder).card
    assert card is not None
    print(f"\n{describe(card)}\n\nWrote {args.output} and {args.output.with_suffix('.html')}")
