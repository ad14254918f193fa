"""The tables that `mgca detect` prints: each video's detections, and the totals over several videos."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable

from mgca.detect.answers import Answer

_NEAR_MISSES = 3  # how many detections are printed if none reaches the threshold
_DEFAULT_ROWS = 50  # how many are printed at most, without --top


def print_detections(name: str, answer: Answer, threshold: float, top: int | None) -> None:
    rows, note = answer.best(threshold, _DEFAULT_ROWS if top is None else top).detections, ""
    counts = Counter(detection.label for detection in answer.detections if detection.score >= threshold)
    print(f"\n{name} ({answer.duration:.1f} s)")
    if not counts:
        rows, note = answer.detections[:_NEAR_MISSES], "  below the threshold"
        print(f"Nothing scores {threshold:.3g} or more.{' The best guesses:' if rows else ''}")
    width = max([len("label"), *(len(row.label) for row in rows)])
    if rows:
        print(f"{'start':>8} {'end':>8}  {'label':{width}}  score")
    for row in rows:
        print(f"{row.start:8.2f} {row.end:8.2f}  {row.label:{width}}  {row.score:5.2f}{note}")
    if counts.total() > len(rows):
        hint = "-o and --clips get all, and --top 0 lists all" if top is None else "--top leaves out the rest"
        print(f"These are the best {len(rows)} of {counts.total()}; {hint}.")
        print("Found:", "; ".join(f"{label} ({count})" for label, count in counts.most_common()))


def _format_duration(seconds: float) -> str:
    tenths = round(10 * seconds)
    return f"{tenths // 36_000}:{tenths // 600 % 60:02}:{tenths % 600 / 10:04.1f}"


def totals_table(answers: Collection[Answer], classes: Iterable[str], threshold: float, top: int) -> str:
    """Sum up each class's reported detections. Time in which two of them overlap counts once."""
    counts, videos = Counter(dict.fromkeys(classes, 0)), Counter[str]()
    seconds: dict[str, float] = defaultdict(float)
    unreported = 0
    for answer in answers:
        reported = answer.best(threshold, top).detections
        unreported += len(answer.best(threshold, 0).detections) - len(reported)
        counted_until: dict[str, float] = defaultdict(float)
        for row in reported:
            counts[row.label] += 1
            seconds[row.label] += max(0, row.end - max(row.start, counted_until[row.label]))
            counted_until[row.label] = max(counted_until[row.label], row.end)
        videos.update(counted_until.keys())
    width = max(map(len, ["label", *counts]))
    total = _format_duration(sum(answer.duration for answer in answers))
    lines = [f"In {len(answers)} video{'s' * (len(answers) != 1)} ({total})"]
    lines.append(f"{'label':{width}}  {'count':>6}  {'total time':>11}  videos")
    for label, count in counts.most_common():
        lines.append(f"{label:{width}}  {count:6}  {_format_duration(seconds[label]):>11}  {videos[label]:6}")
    if unreported:
        lines.append(f"--top leaves out {unreported} more; --top 0 counts all.")
    return "\n".join(lines)
