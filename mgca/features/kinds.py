"""Predicts from a name what kind of motion its action shows.

Single frames cannot tell "kneeling down" from "kneeling" or from "getting up", but the words can, and so can
optical flow. A language model wrote the example phrases.
"""

from collections.abc import Sequence

import numpy as np

_TRAVEL = """
running, jogging, marching, crawling, hiking, pacing around, cycling, skating, strolling, wandering, limping,
crossing a street, passing by, sprinting, tiptoeing, walking a dog, pushing a cart, skiing, driving past,
running away
"""
_DOWN = """
kneeling down, bending over, crouching down, collapsing, tripping over, slipping, landing, lowering a flag,
jumping off a wall, squatting down, bowing down, ducking down, settling down, putting down a cup,
dropping a plate, knocking over a vase, diving into a pool, going downstairs, sinking, fainting, tumbling,
taking a seat, lowering the arms, descending a ladder, toppling over, sliding down, getting into bed, plunging
"""
_UP = """
picking up a ball, waking up, getting up, straightening up, springing up, rising, taking off, lifting a lid,
raising a hand, mounting a horse, getting out of a pool, going upstairs, climbing up a rope, leaping up,
lifting a box, hoisting a flag, rising from a chair, getting to one's feet, getting out of bed,
ascending a ladder, raising the arms, tossing a coin up, jumping up, looking up
"""
_OTHER_CHANGES = """
opening a gate, closing a drawer, getting into a car, entering a building, leaving a shop, taking off a hat,
putting on a coat, switching on a lamp, switching off a screen, crashing, arriving, turning around,
breaking a glass, getting off a bike, unfolding a map, plugging in a cable, handing over a parcel, stopping,
pulling out a key, rolling over, leaning back, slamming a door, throwing a stone, hitting a nail
"""
_STATES = """
kneeling, crouching, leaning on a wall, sleeping, resting, waiting, holding a cup, wearing a hat,
watching a screen, reading, listening, staring, meditating, posing, sunbathing, hanging from a bar, floating,
queueing, relaxing on a bench, looking at a map, squatting, reclining, napping, thinking, praying, hiding,
parked, keeping still, perching on a stool, lounging in a hammock
"""
_ACTIVITIES = """
dancing, swimming, cooking, sweeping, typing, rowing, juggling, digging, painting a wall, brushing teeth,
playing guitar, playing tennis, waving, chopping onions, ironing, knitting, boxing, skipping rope,
mowing the lawn, stirring soup, drumming, wrestling, clapping, scrubbing a pan, sawing wood, exercising
"""
_EXAMPLES_BY_KIND = [
    [phrase.strip() for phrase in listing.split(",")]
    for listing in (_TRAVEL, _DOWN, _UP, _OTHER_CHANGES, _STATES, _ACTIVITIES)
]
KINDS = ("travel", "down", "up", "change", "state", "activity")
KIND_EXAMPLES = [phrase for phrases in _EXAMPLES_BY_KIND for phrase in phrases]
_STOP_WORDS = {"a", "an", "the", "at", "in", "of", "on"}
_WORD_WEIGHT = _RIDGE = 0.5


def _words_in_common(phrases: Sequence[str]) -> np.ndarray:
    """Count the words [phrases, examples] that each phrase shares with each example."""
    examples = [set(example.split()) - _STOP_WORDS for example in KIND_EXAMPLES]
    words = [set(phrase.lower().split()) for phrase in phrases]
    counts = [len(own & example) for own in words for example in examples]
    return np.reshape(counts, (len(words), len(examples)))


def predict_kinds(phrases: Sequence[str], features: np.ndarray, examples: np.ndarray) -> np.ndarray:
    """Return the phrases' shares [phrases, kinds] of KINDS, by kernel ridge regression.

    `features` and `examples` are the text features of `phrases` and of KIND_EXAMPLES. The kernel also counts
    shared words, since an image-text encoder hardly tells "up" from "down".
    """
    targets = np.eye(len(KINDS)).repeat([len(group) for group in _EXAMPLES_BY_KIND], axis=0)
    centre, prior = examples.mean(axis=0), targets.mean(axis=0)
    rows = (examples - centre).astype(np.float64)
    scaled = rows.T / max(1e-12, (rows**2).sum(axis=1).mean())
    kernel = rows @ scaled + _WORD_WEIGHT * _words_in_common(KIND_EXAMPLES)
    similarity = (features - centre) @ scaled + _WORD_WEIGHT * _words_in_common(phrases)
    predicted = similarity @ np.linalg.solve(kernel + _RIDGE * np.eye(len(rows)), targets - prior) + prior
    shares = predicted.clip(min=0) ** 2  # Regression hedges, and squaring undoes some of that.
    return (shares / shares.sum(axis=1, keepdims=True)).astype(np.float32)
