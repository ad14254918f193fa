"""Where each proposal goes."""

from enum import IntEnum

import numpy as np

from mgca.config.settings import Decoding
from mgca.decoding.proposals import Proposals


class Route(IntEnum):
    DROPPED = 0
    BASE = 1
    NOVEL = 2


def route(proposals: Proposals, lambda_retain: float, lambda_base: float) -> np.ndarray:
    """Without a predictor nothing is dropped; without a classifier nothing is base."""
    routes = np.full(len(proposals), Route.NOVEL)
    if proposals.has_classifier:
        routes[proposals.base_probability[:, 0] >= lambda_base] = Route.BASE
    routes[proposals.aps < lambda_retain] = Route.DROPPED
    return routes


def route_weights(proposals: Proposals, settings: Decoding) -> tuple[np.ndarray, np.ndarray]:
    """What each proposal counts for: [N, K] as each of its base classes, and [N] as a novel proposal."""
    routes, probability = (
        route(proposals, settings.lambda_retain, settings.lambda_base),
        proposals.base_probability,
    )
    if settings.soft_routing:
        kept = routes != Route.DROPPED
        return probability * kept[:, None], (1 - probability.max(axis=1, initial=0)) * kept
    is_top = np.arange(probability.shape[1]) == 0
    return probability * is_top * (routes == Route.BASE)[:, None], (routes == Route.NOVEL).astype(np.float32)
