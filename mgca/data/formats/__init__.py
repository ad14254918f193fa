"""A module for each format, with its `NAME`, `recognizes(document)` and `read(document, reading)`."""
