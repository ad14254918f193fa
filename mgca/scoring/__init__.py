"""Scores detections by average precision, and summarizes the scores over classes and splits."""
