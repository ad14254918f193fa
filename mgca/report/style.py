"""How every matplotlib figure looks."""

from contextlib import AbstractContextManager

import matplotlib

COLOURS = (
    "#0072b2",
    "#e69f00",
    "#009e73",
    "#d55e00",
    "#cc79a7",
    "#56b4e9",
    "#8c6d31",
    "#777777",
    "#6a3d9a",
    "#222222",
)


def colour(index: int) -> str:
    return COLOURS[index % len(COLOURS)]


def house_style() -> AbstractContextManager[None]:
    return matplotlib.rc_context(
        {
            "font.size": 9,
            "axes.titlesize": 9,
            "axes.spines.top": False,
            "axes.spines.right": False,
            "legend.frameon": False,
            "text.parse_math": False,  # a $ in a class name is text
            "svg.fonttype": "none",
            "svg.hashsalt": "mgca",  # the same data gives the same file
        }
    )
