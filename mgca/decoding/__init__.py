"""The decoders, which turn proposals and features into labelled detections. They use NumPy, and not torch."""
