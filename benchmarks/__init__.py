"""`make bench`: the tuned path against a plain one, on random weights and features."""

import mgca  # noqa: F401 (Before torch, so that threads wait as they do for users.)
