"""Reads params.yaml into frozen, validated settings."""
