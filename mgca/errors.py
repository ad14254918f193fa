"""The one kind of error that is the user's to fix."""

import errno
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from pydantic import ValidationError

_INTERRUPTED = 130
# From CUDA and its driver, from torch's allocator on the CPU, and from cuBLAS, cuDNN and their kin.
_OUT_OF_MEMORY = (
    r"out of memory|CUDA_ERROR_OUT_OF_MEMORY|can't allocate memory|_STATUS_\w*ALLOC(ATION)?_FAILED"
)


class InputError(Exception):
    """Bad input. The message names the file or key, and the fix."""


def changed_meanwhile(what: object) -> InputError:
    return InputError(f"{what} changed during this run. Start it again; finished work is kept.")


def is_out_of_memory(error: BaseException) -> bool:
    from_torch = isinstance(error, RuntimeError) and re.search(_OUT_OF_MEMORY, str(error))
    return isinstance(error, MemoryError) or bool(from_torch)


@contextmanager
def exit_on_bad_input() -> Iterator[None]:
    """End the program with one message, and no traceback, on what is not a fault in the code."""
    try:
        yield
    except BrokenPipeError:  # the reader has seen enough, as with `| head`
        sys.exit(1)
    except KeyboardInterrupt:
        print("Interrupted. Run the command again to carry on.", file=sys.stderr)
        sys.exit(_INTERRUPTED)
    except (InputError, OSError) as error:
        is_full = isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        sys.exit(f"error: {error}" + ". Free some space, and run the command again to carry on." * is_full)
    except (MemoryError, RuntimeError) as error:
        if not is_out_of_memory(error):
            raise
        sys.exit("error: Out of memory. Close other programs, or use shorter videos or fewer classes.")


def explain(error: ValidationError, *prefix: str) -> str:
    """Pydantic's first few findings, each under its dotted key."""
    lines = []
    for finding in error.errors()[:5]:
        key = ".".join(map(str, (*prefix, *finding["loc"])))
        message = finding["msg"].removeprefix("Value error, ")
        if finding["type"] == "extra_forbidden":
            message = "unknown key. Correct its spelling or remove it"
        elif isinstance(finding["input"], str | int | float) and key:
            message += f", not {finding['input']!r}"
        lines.append(f"{key}: {message}" if key else message)
    return "; ".join(lines)
