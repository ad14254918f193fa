"""What pyproject.toml promises. `make test-wheel` tries it in a clean environment."""

import ast
import re
import sys
import tomllib
from importlib.metadata import packages_distributions

from builders import ROOT

FILE = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))
PLAIN, EXTRAS = FILE["project"]["dependencies"], FILE["project"]["optional-dependencies"]


def name_of(requirement):
    return re.match(r"[\w.-]+", requirement)[0].lower().replace("-", "_")


def imported(file):
    for node in ast.walk(ast.parse(file.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield node.module


def test_every_dependency_has_an_upper_bound():
    groups = FILE["build-system"]["requires"], PLAIN, *EXTRAS.values()
    assert [one for group in groups for one in group if not re.search(r"<|==|^mgca\[", one)] == []


def test_whatever_the_source_imports_is_declared():
    files = [*ROOT.glob("mgca/**/*.py"), *ROOT.glob("stages/**/*.py")]
    modules = {module.partition(".")[0] for file in files for module in imported(file)}
    declared, owners = set(map(name_of, PLAIN)), packages_distributions()
    others = {one for one in modules if declared.isdisjoint(map(name_of, owners.get(one, [])))}
    assert others - sys.stdlib_module_names == {"mgca", "stages", "ray", "transformers"}
