"""`mgca info`: prints what a model was trained on, its threshold and its scores."""

from argparse import Namespace

from mgca.detect.model_file import Card, ModelFile
from mgca.scoring.scorecard import scorecard_text


def describe(card: Card) -> str:
    rate = card.network.motion_rate
    summary = f"Trained on {card.dataset}, from {card.video.signature}"
    summary += f", and from motion at {rate:g} steps a second. " if rate else ". "
    summary += f"Its threshold is {card.threshold:.2f}."
    if card.moved_threshold:
        summary += " The figures below come from an earlier release, whose scores had another scale."
    if card.scorecard:
        return f"{summary}\n\n{scorecard_text(card.scorecard)}"
    return "\n  ".join([f"{summary}\nOnly models from `mgca train` hold scores. Its classes:", *card.classes])


def run(args: Namespace) -> None:
    print(describe(ModelFile.load(args.model).card))
