"""Turns video frames and class names into features, and stores them."""
