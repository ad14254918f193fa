"""Detections in ActivityNet's layout."""

import json
from collections.abc import Iterable, Mapping

Found = tuple[str, float, float, float]  # label, start, end, score


def predictions_as_json(videos: Mapping[str, Iterable[Found]], indent: int | None = None) -> str:
    results = {
        video: [{"label": label, "segment": [start, end], "score": score} for label, start, end, score in own]
        for video, own in videos.items()
    }
    return (
        json.dumps({"version": "VERSION 1.3", "external_data": {}, "results": results}, indent=indent) + "\n"
    )
