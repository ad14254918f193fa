"""Helpers that the stages share, for working with DVC."""
