"""Sizes well above real use. Past them, input is refused before it is worked on."""

from mgca.errors import InputError

HOURS = 24
PIXELS = 8192 * 8192
CLASSES = 5000
TEXT_BYTES = 500 * 10**6
FRAMES_A_SECOND = 1000  # that an encoder is asked to take


def require_short(seconds: float, what: object) -> None:
    if seconds > HOURS * 3600:
        raise InputError(
            f"{what} lasts {seconds / 3600:.1f} hours, and the limit is {HOURS}. Cut it into parts."
        )


def require_few_classes(count: int, where: object) -> None:
    if count > CLASSES:
        raise InputError(f"{where}: there are {count} classes, and the limit is {CLASSES}. Use fewer.")


def require_few_bytes(size: int, what: object) -> None:
    if size > TEXT_BYTES:
        raise InputError(
            f"{what} holds {size // 10**6} MB, and the limit is {TEXT_BYTES // 10**6} MB. Check the path, "
            "or leave rows out."
        )
