"""Read and check datasets: their annotations, videos, subsets and class splits."""
