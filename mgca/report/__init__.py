"""Writes the metrics files, charts, tables and report page of a run."""
