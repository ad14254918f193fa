"""Trains and scores a model on a folder of labelled videos, without a DVC project."""
