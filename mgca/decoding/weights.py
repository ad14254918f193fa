"""The scorer's weights. `python -m benchmarks scorer` fits them, and writes this file.

A span's log-odds are the weighted sum of its features, times its case's scale if that has one, plus its bias.
"""

WEIGHTS = {
    "name": 0.593,
    "name_contrast": 0.378,
    "stillness": 0.269,
    "motion_contrast": 6.897,
    "rest": 5.374,
    "direction": 2.596,
    "lengths": -1.654,
    "shortness": -1.105,
    "probe_mean": 0.230,
    "probe_contrast": 1.435,
    "phases": 2.402,
    "votes": 0.569,
    "actionness": 0.603,
    "exclusion": -6.607,
    "travel_offset": -3.736,
    "state_offset": -6.529,
    "activity_offset": -17.725,
}
SCALES = {
    "trained": 0.890,
    "trained, no probe": 1.555,
}
BIASES = {
    "examples": -2.877,
    "name alone": -2.254,
    "new name": -0.429,
    "trained": -1.579,
    "trained, no probe": -1.069,
}
