"""Excel's .xlsx files, as the CSV text that each sheet stands for."""

import csv
import io
import warnings
from contextlib import closing
from datetime import time, timedelta
from pathlib import Path
from typing import Any

from mgca.errors import InputError
from mgca.limits import require_few_bytes

_ROWS, _COLUMNS = 2**20, 1000  # Excel's own limit; and the columns that are looked at


def _as_text(cell: Any) -> str:
    if isinstance(value := cell.value, time):
        value = timedelta(0, value.second, value.microsecond, minutes=value.minute, hours=value.hour)
    if not isinstance(value, timedelta):
        return "" if value is None else " ".join(str(value).splitlines())
    minutes, seconds = divmod(round(value.total_seconds(), 3), 60)
    clock = f"{minutes // 60:.0f}:{minutes % 60:02.0f}"
    # Excel takes a typed 1:05 for hours and minutes, and shows it as it was typed. To 24:00 and more,
    # which as hours is past any video's end, it adds `:00`.
    has_seconds = seconds or ("s" in cell.number_format.lower() and value.days < 1)
    return f"{clock}:{seconds:06.3f}" if has_seconds else clock


def worksheets(path: Path) -> dict[str, str]:
    """Each visible sheet that holds anything, by its name. A row's number is its line."""
    from openpyxl import load_workbook  # type: ignore[import-untyped]

    texts, size = {}, 0
    try:
        with (
            warnings.catch_warnings(action="ignore"),  # about styles and extensions
            closing(load_workbook(path, read_only=True, data_only=True, keep_links=False)) as book,
        ):
            for sheet in (one for one in book.worksheets if one.sheet_state == "visible"):
                sheet.reset_dimensions()  # programs misstate them
                writer = csv.writer(text := io.StringIO(), lineterminator="\n")
                for number, row in enumerate(sheet.rows):
                    if number == _ROWS:
                        raise ValueError(f"it has more than {_ROWS:,} rows")
                    size += writer.writerow(map(_as_text, row[:_COLUMNS])) + len(row)
                    require_few_bytes(size, f"{path}, as text,")
                if text.getvalue().strip(',"\n'):
                    texts[sheet.title] = text.getvalue()
    except (InputError, MemoryError):
        raise
    except Exception as error:  # openpyxl lets through whatever a damaged part causes
        raise InputError(f"{path} cannot be read ({error}). Save it again as .xlsx or CSV.") from None
    return texts
