"""Read and write videos, feature arrays and mgca's own versioned files."""
