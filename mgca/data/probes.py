"""What files turn out to hold. Reading them all is slow, so answers are remembered until a file changes."""

import json
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from mgca.data.file_index import Item
from mgca.errors import InputError
from mgca.io.arrays import read_array
from mgca.io.files import file_state, write_text
from mgca.io.storage import about_file, array_digest, file_digest
from mgca.io.timeline import timeline_of
from mgca.io.video import decode_all
from mgca.run.reuse import key_of

Facts = dict[str, Any]


class Probes:
    """`memory` gains a line with each answer. If `thorough`, every video is decoded."""

    def __init__(self, memory: Path | None = None, thorough: bool = False) -> None:
        self._memory, self.thorough = memory, thorough
        self._earlier: dict[str, Facts] = {}
        self._current: dict[str, Facts] = {}
        if memory:
            key_of(Probes)  # before any thread does: Python 3.11 can crash where two parse code at once
            memory.parent.mkdir(parents=True, exist_ok=True)
            memory.touch()
            for line in memory.read_bytes().splitlines():
                with suppress(ValueError):  # cut short
                    self._earlier |= json.loads(line)

    def _remembered(self, item: Item, question: object, answer: Callable[[], Facts]) -> Facts:
        try:
            state = str(item), question, file_state(item.path)
        except OSError as error:
            raise InputError(f"{item} cannot be read ({error.strerror}). Restore or remove it.") from None
        if not self._memory:
            return answer()
        if (key := key_of(Probes, state)) not in self._earlier:
            self._earlier[key] = answer()
            with self._memory.open("a") as file:
                file.write(f"\n{json.dumps({key: self._earlier[key]})}")
        self._current[key] = self._earlier[key]
        return self._current[key]

    def video(self, item: Item, fps: float | None = None) -> Facts:
        """The timeline's `duration`, `held`, `fps` and `bare`, and the file's `digest`."""

        def answer() -> Facts:
            line = timeline_of(item.path, fps=fps)
            facts = {"duration": line.duration, "held": line.held, "fps": line.fps, "bare": line.bare}
            return {**facts, "digest": file_digest(item.path)}

        return self._remembered(item, ("video", fps), answer)

    def require_decodable(self, item: Item) -> None:
        self._remembered(item, "decodable", lambda: {"frames": decode_all(item.path)})

    def array(self, item: Item, key: str | None) -> Facts:
        """`steps`, `width`, `digest`, and the `signature` that a file of mgca's own records."""

        def answer() -> Facts:
            values = read_array(item.path, item.member, key)
            shape = {"steps": len(values), "width": values.shape[1]}
            about = about_file(item.path) if item.path.suffix.lower() == ".safetensors" else {}
            return {**shape, "digest": array_digest(values), "signature": about.get("signature")}

        return self._remembered(item, ("array", key), answer)

    def save(self) -> None:
        """Forgets the files that were not asked about."""
        if self._memory:
            write_text(self._memory, json.dumps(self._current))
