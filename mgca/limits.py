"""Upper limits on input sizes. They lie well above real use, and larger input is refused at once."""

from mgca.errors import InputError

MAX_HOURS = 24
MAX_PIXELS = 8192 * 8192
MAX_CLASSES = 5000
MAX_TEXT_BYTES = 500 * 10**6
MAX_FPS = 1000  # the highest rate at which an encoder may sample frames


def require_short(seconds: float, what: object) -> None:
    if seconds > MAX_HOURS * 3600:
        raise InputError(
            f"{what} lasts {seconds / 3600:.1f} hours, and the limit is {MAX_HOURS}. Cut it into parts."
        )


def require_few_classes(count: int, where: object) -> None:
    if count > MAX_CLASSES:
        raise InputError(f"{where}: there are {count} classes, and the limit is {MAX_CLASSES}. Use fewer.")


def require_few_bytes(size: int, what: object) -> None:
    if size > MAX_TEXT_BYTES:
        raise InputError(
            f"{what} holds {size // 10**6} MB, and the limit is {MAX_TEXT_BYTES // 10**6} MB. "
            "Check the path, or leave rows out."
        )
