"""Annotation formats. Each module has a `NAME`, `recognizes(document)` and `read(documents, reading)`."""
