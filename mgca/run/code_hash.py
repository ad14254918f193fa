"""Hash a function or class together with all the project's code that it reaches by name.

The source is parsed, never run. Comments, docstrings, formatting, error messages and unrelated definitions
do not affect the hash. Hashes are kept in the user's cache until one of their source files changes.
"""

import ast
import hashlib
import json
import re
import sys
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from importlib.util import resolve_name
from pathlib import Path

from mgca.io.files import cache_folder, write_json
from mgca.resources import PARSER_LOCK

_LIBRARY = Path(__file__).parents[2]
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_IMPORTS = (ast.Import, ast.ImportFrom)
_SIDE_EFFECTS = ""  # a pseudo-name for the statements that act when a module is imported
_ALL = "*"  # a pseudo-name for everything in a module
Symbol = tuple[str, str]  # a module, and a name in it


@dataclass(frozen=True)
class CodeHash:
    digest: str
    files: dict[str, str]  # the hash of each file that was read, by path
    words: list[str]  # the attribute names and one-word strings in the code


@cache
def _hash_file(file: Path) -> str:
    return hashlib.sha256(file.read_bytes()).hexdigest()


@cache
def _find_source(module: str, package: str) -> Path | None:
    """Find a module in mgca, in the current folder or in `package`. Other libraries are not hashed."""
    top = module.partition(".")[0]
    roots = [_LIBRARY] if top == "mgca" else [Path.cwd()]
    if top == package:
        roots += map(Path, sys.path)
    for root in roots:
        path = root.joinpath(*module.split("."))
        for file in (path / "__init__.py", path.with_suffix(".py")):
            if file.is_file():
                return file
    return None


def _defined_names(statement: ast.stmt) -> list[str]:
    """Return the names that a top-level statement defines. Any other statement counts as a side effect."""
    if isinstance(statement, _DEFINITIONS):
        registers = any("regist" in ast.unparse(node).lower() for node in statement.decorator_list)
        return [statement.name, _SIDE_EFFECTS] if registers else [statement.name]
    if isinstance(statement, ast.Assign | ast.AnnAssign):
        targets = statement.targets if isinstance(statement, ast.Assign) else [statement.target]
        nodes = [node for target in targets for node in getattr(target, "elts", [target])]
        return [node.id if isinstance(node, ast.Name) and node.id != "_" else _SIDE_EFFECTS for node in nodes]
    inner = statement.body + statement.orelse if isinstance(statement, ast.If) else [statement]
    return [] if all(isinstance(node, _IMPORTS) for node in inner) else [_SIDE_EFFECTS]


def _is_docstring(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)


class _Module:
    """A parsed source file, without its docstrings and error messages."""

    def __init__(self, name: str, file: Path) -> None:
        self._package = name if file.stem == "__init__" else name.rpartition(".")[0]
        siblings = [path for path in file.parent.iterdir() if path.suffix != ".py" and path.is_file()]
        self._data_files: dict[object, Path] = {path.name: path for path in siblings}
        self.imports: dict[str, list[Symbol]] = defaultdict(list)  # including those inside functions
        self.definitions: dict[str, list[ast.stmt]] = defaultdict(list)
        self.files = {str(file): _hash_file(file)}
        tree = ast.parse(file.read_bytes(), file)
        for node in ast.walk(tree):
            if isinstance(node, (ast.Module, *_DEFINITIONS)):
                node.body = [statement for statement in node.body if not _is_docstring(statement)]
            elif isinstance(node, ast.Raise) and isinstance(node.exc, ast.Call):
                node.exc = node.exc.func
            elif isinstance(node, _IMPORTS):
                self._add_import(node)
        for statement in tree.body:
            for defined in _defined_names(statement):
                self.definitions[defined].append(statement)

    def _add_import(self, node: ast.Import | ast.ImportFrom) -> None:
        for alias in node.names:
            if isinstance(node, ast.Import):
                self.imports[alias.asname or alias.name.partition(".")[0]].append((alias.name, _ALL))
            else:  # The imported name is either a definition or a submodule.
                module = resolve_name("." * node.level + (node.module or ""), self._package)
                symbols = [(module, alias.name), (f"{module}.{alias.name}", _ALL)]
                self.imports[alias.asname or alias.name] += symbols

    @cache  # noqa: B019 (modules are cached anyway)
    def read(self, name: str) -> tuple[str, set[str]]:
        """Return a name's source, with the hash of any data file that it names, and the names it uses."""
        lines, used = [repr(self.imports.get(name))], set()
        for statement in self.definitions.get(name, []):
            lines.append(ast.unparse(statement))
            for node in ast.walk(statement):
                if isinstance(node, ast.Name):
                    used.add(node.id)
                elif isinstance(node, ast.Constant) and (data := self._data_files.get(node.value)):
                    self.files[str(data)] = _hash_file(data)
                    lines.append(_hash_file(data))
        return "\n".join(lines), used & (self.definitions.keys() | self.imports.keys())


_parse_module = cache(_Module)


def _compute_hash(path: str) -> CodeHash:
    first_module, _, first_name = path.rpartition(".")
    sources: dict[Symbol, str] = {}
    files: dict[str, str] = {}
    waiting = [(first_module, first_name)]
    while waiting:
        module, name = waiting.pop()
        file = _find_source(module, path.partition(".")[0]) if module else None
        if file is None or (module, name) in sources:
            continue
        parsed = _parse_module(module, file)
        sources[module, name], used = parsed.read(name)
        files |= parsed.files
        waiting += [(module, other) for other in (*used, _SIDE_EFFECTS)] + parsed.imports.get(name, [])
        if name == _SIDE_EFFECTS:  # Importing a module also runs its package and all that it imports.
            imported = [other for symbols in parsed.imports.values() for other, _ in symbols]
            waiting += [(other, _SIDE_EFFECTS) for other in (module.rpartition(".")[0], *imported)]
            waiting += parsed.imports.get(_ALL, [])
        elif name == _ALL:
            waiting += [(module, other) for other in (*parsed.definitions, *parsed.imports)]
    text = repr(sorted(entry for entry in sources.items() if entry[1] != "None"))
    words = sorted(set(re.findall(r"""[.'"](\w+)""", text)))
    return CodeHash(hashlib.sha256(text.encode()).hexdigest(), files, words)


@cache
def hash_code(path: str) -> CodeHash:
    """Hash the function or class with this import path. The result is fixed for the life of the process."""
    key = repr([path, _LIBRARY, Path.cwd(), sys.version, _hash_file(Path(__file__))])
    cache_file = cache_folder() / f"{hashlib.sha256(key.encode()).hexdigest()[:32]}.json"
    with suppress(OSError, ValueError, TypeError):
        cached = CodeHash(**json.loads(cache_file.read_bytes()))
        if all(_hash_file(Path(file)) == digest for file, digest in cached.files.items()):
            return cached
    with PARSER_LOCK:
        result = _compute_hash(path)
        with suppress(OSError):  # The cache may be read-only.
            write_json(cache_file, result, indent=None)
    return result


def code_digest(path: str) -> str:
    return hash_code(path).digest


def forget_code() -> None:
    """Make this process look at the source files again."""
    for function in (hash_code, _hash_file, _find_source, _parse_module):
        function.cache_clear()
