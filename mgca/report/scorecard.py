"""A model's scorecard as a table of text."""

from mgca.scoring.figures import HIT, Scorecard

_FEW = 10  # training instances


def scorecard_cells(card: Scorecard) -> list[list[str]]:
    """The header, each class, and the mean."""
    lines = [["class", "train", "test", "AP", "precision", "recall", "untrained AP", "precision", "recall"]]
    for name, counts in card.instances.items():
        figures = [value for own in (card.trained, card.untrained) for _, value in own.by_class[name]]
        lines.append([name, *map(str, counts), *("-" if one is None else f"{one:.1f}" for one in figures)])
    totals = [str(sum(counts)) for counts in zip(*card.instances.values(), strict=True)]
    return [*lines, ["mAP", *totals, f"{card.trained.mAP:.1f}", "", "", f"{card.untrained.mAP:.1f}", "", ""]]


def _worse_than_untrained(card: Scorecard) -> list[str]:
    fix = "Label more instances and check their times, or detect without --model."
    if card.trained.mAP < card.untrained.mAP:
        figures = f"{card.trained.mAP:.1f} mAP against {card.untrained.mAP:.1f}"
        return [f"Warning: this model is worse than no training ({figures}). {fix}"]
    worse = [
        name
        for name, own in card.trained.by_class.items()
        if (own.ap or 0) < (card.untrained.by_class[name].ap or 0)
    ]
    return (
        [f"These classes are found worse than with no training: {', '.join(worse)}. {fix}"] if worse else []
    )


def scorecard_notes(card: Scorecard) -> list[str]:
    counts = {
        ("video", "videos"): card.videos - card.stretches,
        ("stretch of time", "stretches of time"): card.stretches,
    }
    tested = " and ".join(f"{count} {words[count > 1]}" for words, count in counts.items() if count)
    notes = [
        f"On {tested} that it was not trained on, in percent. AP is a mean over tIoU "
        f"{', '.join(f'{one:g}' for one in card.tiou)}.",
        f"Precision and recall are at tIoU {HIT:g}, and at the model's cut of {card.trained.cut:.2f} "
        f"(untrained: {card.untrained.cut:.2f}).",
    ]
    if few := [f"{name} ({train})" for name, (train, _) in card.instances.items() if train < _FEW]:
        notes.append(f"Too few training examples; label {_FEW} or more of each: {', '.join(few)}.")
    return notes + _worse_than_untrained(card)


def scorecard_text(card: Scorecard) -> str:
    lines = scorecard_cells(card)
    first, *widths = (max(map(len, column)) for column in zip(*lines, strict=True))
    table = (
        "  ".join([name.ljust(first), *map(str.rjust, cells, widths)]).rstrip() for name, *cells in lines
    )
    return "\n".join([*table, "", *scorecard_notes(card)])
