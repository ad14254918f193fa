"""Finds named actions in new videos, with a model file or with CLIP alone."""
