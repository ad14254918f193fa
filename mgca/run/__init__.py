"""Run jobs on local workers or a Ray cluster, and reuse their stored results."""
