"""What a function or class means: its source, and that of all that it names, read without running any.

Comments, docstrings, formatting, error messages and definitions that it never reaches are left out.
"""

import ast
import hashlib
import json
import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from importlib.util import resolve_name
from pathlib import Path
from threading import Lock

from mgca.io.files import write_json

_LIBRARY = Path(__file__).parents[2]
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_IMPORTS = (ast.Import, ast.ImportFrom)
_EFFECTS, _ALL = "", "*"  # in a name's place: what importing a module does, and all that is in it
Place = tuple[str, str]  # a module, and a name in it


@cache
def source_of(module: str, own_package: str) -> Path | None:
    """Its file, if it is in mgca, in the current folder or in `own_package`. Other libraries are not read."""
    top = module.partition(".")[0]
    roots = [_LIBRARY] if top == "mgca" else [Path.cwd(), *map(Path, sys.path * (top == own_package))]
    places = (root.joinpath(*module.split(".")) for root in roots)
    files = (file for place in places for file in (place / "__init__.py", place.with_suffix(".py")))
    return next(filter(Path.is_file, files), None)


def _names_bound(statement: ast.stmt) -> list[str]:
    """Any statement but a plain definition or assignment may change what others do."""
    if isinstance(statement, _DEFINITIONS):
        registers = any("regist" in ast.unparse(one).lower() for one in statement.decorator_list)
        return [statement.name, *[_EFFECTS] * registers]
    if isinstance(statement, ast.Assign | ast.AnnAssign):
        targets = statement.targets if isinstance(statement, ast.Assign) else [statement.target]
        names = [one for target in targets for one in getattr(target, "elts", [target])]
        return [one.id if isinstance(one, ast.Name) and one.id != "_" else _EFFECTS for one in names]
    only_imports = isinstance(statement, ast.If) and all(
        isinstance(one, _IMPORTS) for one in statement.body + statement.orelse
    )
    return [] if only_imports or isinstance(statement, _IMPORTS) else [_EFFECTS]


def _is_prose(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)


def _statements(node: ast.AST) -> Iterator[ast.AST]:
    """At any depth, which is much quicker than a walk through the expressions too."""
    yield node
    for field in ("body", "orelse", "finalbody", "handlers", "cases"):
        for inner in getattr(node, field, []):
            yield from _statements(inner)


class _Module:
    def __init__(self, name: str, file: Path) -> None:
        self._file, self._package = file, name if file.stem == "__init__" else name.rpartition(".")[0]
        self.imports: dict[str, list[Place]] = defaultdict(list)  # also those inside functions
        self.bound: dict[str, list[ast.stmt]] = defaultdict(list)
        self.files = {str(file): _hash(file)}
        tree = ast.parse(file.read_bytes(), file)
        for node in _statements(tree):
            if isinstance(node, (ast.Module, *_DEFINITIONS)):
                node.body = [one for one in node.body if not _is_prose(one)]
            elif isinstance(node, ast.Raise) and isinstance(node.exc, ast.Call):
                node.exc = node.exc.func
            elif isinstance(node, _IMPORTS):
                self._note(node)
        for statement in tree.body:
            for bound in _names_bound(statement):
                self.bound[bound].append(statement)

    def _note(self, node: ast.Import | ast.ImportFrom) -> None:
        for alias in node.names:
            if isinstance(node, ast.Import):
                self.imports[alias.asname or alias.name.partition(".")[0]].append((alias.name, _ALL))
            else:
                module = resolve_name("." * node.level + (node.module or ""), self._package)
                self.imports[alias.asname or alias.name] += [
                    (module, alias.name),
                    (f"{module}.{alias.name}", _ALL),
                ]

    @cache  # noqa: B019 (modules are kept anyway)
    def read(self, name: str) -> tuple[str, set[str]]:
        """The text behind a name, with any data file that it names beside it; and the names it uses."""
        text, used = [repr(self.imports.get(name)), *map(ast.unparse, self.bound.get(name, []))], set()
        for node in (node for statement in self.bound.get(name, []) for node in ast.walk(statement)):
            if isinstance(node, ast.Name):
                used.add(node.id)
            elif isinstance(node, ast.Constant) and node.value in _data_files(self._file.parent):
                data = self._file.with_name(str(node.value))
                text.append(self.files.setdefault(str(data), _hash(data)))
        return "\n".join(text), used & (self.bound.keys() | self.imports.keys())


@cache
def _data_files(folder: Path) -> set[object]:
    return {path.name for path in folder.iterdir() if path.suffix != ".py" and path.is_file()}


_module = cache(_Module)


@dataclass(frozen=True)
class Meaning:
    digest: str
    files: dict[str, str]  # each that it was read from, with a hash of its bytes
    words: list[str]  # the attributes and the one-word strings in it


_known: dict[str, Meaning] = {}
_parsing = Lock()  # Python 3.11 cannot parse on two threads at once


def _hash(file: Path) -> str:
    return hashlib.sha256(file.read_bytes()).hexdigest()


def _read(path: str) -> Meaning:
    first, _, name = path.rpartition(".")
    texts: dict[Place, str] = {}
    files, waiting = dict[str, str](), [(first, name)]
    while waiting:
        module, name = place = waiting.pop()
        if place in texts or not module or not (file := source_of(module, first.partition(".")[0])):
            continue
        source = _module(module, file)
        texts[place], used = source.read(name)
        files |= source.files
        waiting += [(module, one) for one in (*used, _EFFECTS)] + source.imports.get(name, [])
        if name == _EFFECTS:
            imported = (other for places in source.imports.values() for other, _ in places)
            waiting += [(other, _EFFECTS) for other in (module.rpartition(".")[0], *imported)]
            waiting += source.imports.get(_ALL, [])
        elif name == _ALL:
            waiting += [(module, one) for one in (*source.bound, *source.imports)]
    meant = repr(sorted(entry for entry in texts.items() if entry[1] != "None"))
    words = sorted(set(re.findall(r"""[.'"](\w+)""", meant)))
    return Meaning(hashlib.sha256(meant.encode()).hexdigest(), files, words)


def meaning_of(path: str) -> Meaning:
    """Of the function or class with this import path, as its files were when this process first asked."""
    with _parsing:
        if path not in _known:
            _known[path] = _read(path)
    return _known[path]


def code_digest(path: str) -> str:
    return meaning_of(path).digest


def save_meanings(file: Path) -> None:
    """For the later processes of a run, which are spared the parsing."""
    write_json(file, {str(Path.cwd()): _known}, indent=None)


def load_meanings(file: Path) -> None:
    """Those whose files are still the same, byte for byte."""
    hashed = cache(_hash)
    with suppress(OSError, ValueError):
        for path, fields in json.loads(file.read_bytes()).get(str(Path.cwd()), {}).items():
            if all(hashed(Path(name)) == digest for name, digest in fields["files"].items()):
                _known[path] = Meaning(**fields)


def forget_code() -> None:
    _known.clear()
    for remembered in (source_of, _data_files, _module):
        remembered.cache_clear()
