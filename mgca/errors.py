"""The error for bad input, and the context managers that turn errors into plain messages."""

import errno
import os
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, redirect_stderr, redirect_stdout
from pathlib import Path
from typing import Any, TextIO

from pydantic import ValidationError

# These match the messages of CUDA, of cuBLAS and cuDNN, of torch on the CPU, and of ONNX Runtime.
_OUT_OF_MEMORY = (
    r"out of memory|CUDA_ERROR_OUT_OF_MEMORY|_STATUS_\w*ALLOC(ATION)?_FAILED|can't allocate memory"
    r"|bad_alloc|Failed to allocate"
)
_MEMORY_ADVICE = "Out of memory. Close other programs, or use shorter videos or fewer classes."

Guard = Callable[[Path], AbstractContextManager[object]]  # catches the errors of the work on one file


class InputError(Exception):
    """The input is bad. The message names the file or key, and says how to fix it."""


def changed_meanwhile(what: object) -> InputError:
    return InputError(f"{what} changed during this run. Start it again; finished work is kept.")


def is_out_of_memory(error: BaseException) -> bool:
    if isinstance(error, InputError | OSError):  # Their messages quote the user's names.
        return False
    return isinstance(error, MemoryError) or bool(re.search(_OUT_OF_MEMORY, str(error)))


@contextmanager
def exit_on_bad_input() -> Iterator[None]:
    """End the program with a message and no traceback on any error that is not a bug."""
    try:
        yield
    except BrokenPipeError:  # The reader has closed the pipe, as `| head` does.
        sys.exit(1)
    except KeyboardInterrupt:
        print("Interrupted. Run the command again to carry on.", file=sys.stderr)
        sys.exit(130)
    except (InputError, OSError) as error:
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            sys.exit(f"error: {error}. Free some space, and run the command again to carry on.")
        sys.exit(f"error: {error}")
    except Exception as error:
        if not is_out_of_memory(error):
            raise
        sys.exit(f"error: {_MEMORY_ADVICE}")


@contextmanager
def batch() -> Iterator[Guard]:
    """Yield a guard that prints a file's error and lets the work go on. Fail at the end if any file did."""
    failed: list[str] = []

    @contextmanager
    def guard(path: Path) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            reason = _MEMORY_ADVICE if is_out_of_memory(error) else f"{type(error).__name__}: {error}"
            message = error if isinstance(error, InputError) else f"{path}: {reason}"
            print(f"error: {message}", file=sys.stderr)
            failed.append(str(path))

    yield guard
    if failed:
        raise InputError(f"these failed, as said above: {', '.join(dict.fromkeys(failed))}")


class _TolerantStream:
    """A text stream that discards its output after the first failed write."""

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
def ignore_closed_pipes() -> Iterator[None]:
    """Keep working when nobody reads the output, as after `| head`. Raise other write errors at the end."""
    out: Any = _TolerantStream(sys.stdout)
    err: Any = _TolerantStream(sys.stderr)
    with redirect_stdout(out), redirect_stderr(err):
        yield
    if out.error and not isinstance(out.error, BrokenPipeError):
        raise out.error


def explain(error: ValidationError, *prefix: str) -> str:
    """Describe the first few of Pydantic's errors, each under its dotted key."""
    lines = []
    for detail in error.errors()[:5]:
        key = ".".join(map(str, (*prefix, *detail["loc"])))
        message = detail["msg"].removeprefix("Value error, ")
        if detail["type"] == "extra_forbidden":
            message = "unknown key. Correct its spelling or remove it"
        elif isinstance(detail["input"], str | int | float) and key:
            message += f", not {detail['input']!r}"
        lines.append(f"{key}: {message}" if key else message)
    return "; ".join(lines)
