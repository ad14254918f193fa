"""The one kind of error that is the user's to fix, and how a command ends or carries on after errors."""

import errno
import os
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, redirect_stderr, redirect_stdout
from pathlib import Path
from typing import Any, TextIO

from pydantic import ValidationError

_INTERRUPTED = 130
# From CUDA and its driver, from torch's allocator on the CPU, and from cuBLAS, cuDNN and their kin.
_OUT_OF_MEMORY = (
    r"out of memory|CUDA_ERROR_OUT_OF_MEMORY|can't allocate memory|_STATUS_\w*ALLOC(ATION)?_FAILED"
)
_FREE_MEMORY = "Out of memory. Close other programs, or use shorter videos or fewer classes."

Guard = Callable[[Path], AbstractContextManager[object]]  # is put around the work on one file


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
        sys.exit(f"error: {_FREE_MEMORY}")


@contextmanager
def batch() -> Iterator[Guard]:
    """Whatever goes wrong under the guard is said at once, and fails the batch only at its end."""
    failed: dict[str, None] = {}

    @contextmanager
    def guard(path: Path) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            why = _FREE_MEMORY if is_out_of_memory(error) else f"{type(error).__name__}: {error}"
            print(f"error: {error if isinstance(error, InputError) else f'{path}: {why}'}", file=sys.stderr)
            failed[str(path)] = None

    yield guard
    if failed:
        raise InputError(f"these failed, as said above: {', '.join(failed)}")


class _Forgiving:
    """A stream that discards its text from the first failure on."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self.error: OSError | None = None

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        try:
            print(text, end="", file=self._stream, flush=True)
        except OSError as error:
            self.error = error
            os.dup2(os.open(os.devnull, os.O_WRONLY), self._stream.fileno())
        return len(text)


@contextmanager
def despite_closed_pipes() -> Iterator[None]:
    """Work goes on when nobody reads what is printed, as after `| head`. Other faults wait for the end."""
    out: Any = _Forgiving(sys.stdout)
    err: Any = _Forgiving(sys.stderr)
    with redirect_stdout(out), redirect_stderr(err):
        yield
    if out.error and not isinstance(out.error, BrokenPipeError):
        raise out.error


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
