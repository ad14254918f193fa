"""Downloads the published annotations, class splits and video features of the benchmarks."""
