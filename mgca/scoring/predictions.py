"""Formats detections as JSON in ActivityNet's layout."""

import json
from collections.abc import Iterable, Mapping

Prediction = tuple[str, float, float, float]  # label, start, end, score


def predictions_as_json(videos: Mapping[str, Iterable[Prediction]], indent: int | None = None) -> str:
    results = {
        video: [
            {"label": label, "segment": [start, end], "score": score} for label, start, end, score in rows
        ]
        for video, rows in videos.items()
    }
    document = {"version": "VERSION 1.3", "external_data": {}, "results": results}
    return json.dumps(document, indent=indent) + "\n"
