"""Compares our names and signatures with pyasc's, by reading its source. Nothing of it is run.

    pip install --no-deps --pre --target /some/folder pyasc-dev
    python tools/compare_pyasc.py /some/folder/asc

It lists each call that a pyasc program can make and that ours would not take in the same way.
"""

import ast
import inspect
import sys
from collections.abc import Callable, Iterator
from enum import Enum
from pathlib import Path

import ascendsim

Definition = ast.FunctionDef | ast.ClassDef
# These serve pyasc's compiler.
_INNER_METHODS = {"to_ir", "from_ir", "get_ir_type", "ensure_shape", "name", "value"}
_INNER_PARAMETERS = {"handle"}


def _exported(module: Path) -> list[str]:
    for node in ast.parse(module.read_text("utf-8")).body:
        if isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) == "__all__":
            return list(ast.literal_eval(node.value))
    return []


def _by_name(body: list[ast.stmt]) -> dict[str, list[Definition]]:
    found: dict[str, list[Definition]] = {}
    for node in body:
        if isinstance(node, Definition):
            found.setdefault(node.name, []).append(node)
    return found


def _definitions(paths: list[Path]) -> dict[str, list[Definition]]:
    body = [node for path in paths for node in ast.parse(path.read_text("utf-8")).body]
    return _by_name(body)


def _forms(definitions: list[Definition]) -> Iterator[ast.arguments]:
    """The overloads; and the function itself, or those inside it among which it picks."""
    forms = []
    for node in definitions:
        if not isinstance(node, ast.FunctionDef):
            continue
        if not node.args.vararg and not node.args.kwarg:
            forms.append(node.args)
            continue
        for inner in _by_name(node.body).get("_", []):
            assert isinstance(inner, ast.FunctionDef)
            own = [argument.arg for argument in inner.args.args]
            inner.args.args[:0] = [x for x in node.args.args if x.arg not in own]
            forms.append(inner.args)
    for form in forms:
        if "handle" not in [argument.arg for argument in form.args] or len(forms) == 1:
            yield form


def _difference(form: ast.arguments, ours: Callable[..., object], is_alone: bool) -> str | None:
    names = [x.arg for x in form.args if x.arg not in {"self", "cls", *_INNER_PARAMETERS}]
    required = [x.arg for x in form.args[: len(form.args) - len(form.defaults)] if x.arg in names]
    signature = inspect.signature(ours)
    parameters = [x for x in signature.parameters.values() if x.name != "self"]
    signature = signature.replace(parameters=parameters)
    try:
        signature.bind(**dict.fromkeys(required))
        signature.bind(**dict.fromkeys(names))
        placed = signature.bind(*names).arguments
    except TypeError as error:
        return f"({', '.join(names)}): {error}"
    if not is_alone:  # Ours tells overloads apart by their values, whatever the places are called.
        return None
    moved = [f"{value} is our {name}" for name, value in placed.items() if _is_moved(name, value)]
    return f"({', '.join(names)}): by position, {', '.join(moved)}" if moved else None


def _is_moved(name: str, value: object) -> bool:
    return isinstance(value, str) and value != name


def _of_function(label: str, definitions: list[Definition], ours: object) -> Iterator[str]:
    if not callable(ours):
        return
    forms = list(_forms(definitions))
    is_alone = len({tuple(argument.arg for argument in form.args) for form in forms}) == 1
    for form in forms:
        difference = _difference(form, ours, is_alone)
        if difference:
            yield label + difference


def _of_class(label: str, node: ast.ClassDef, ours: type) -> Iterator[str]:
    for name, definitions in _by_name(node.body).items():
        if name == "__init__":
            yield from _of_function(label, definitions, ours)
        elif name.startswith("_") or name in _INNER_METHODS:
            continue
        elif hasattr(ours, name):
            yield from _of_function(f"{label}.{name}", definitions, getattr(ours, name))
        elif name not in getattr(ours, "__annotations__", ()):
            yield f"{label}.{name} is missing"
    if issubclass(ours, Enum | ascendsim.asc.Struct):
        for statement in node.body:
            if isinstance(statement, ast.Assign):
                member = ast.unparse(statement.targets[0])
                if not hasattr(ours, member):
                    yield f"{label}.{member} is missing"


def differences(package: Path) -> list[str]:
    ascendsim.install_pyasc()
    language = package / "language"
    library = sorted((language / "adv").glob("*.py"))
    modules = {
        "asc": (language, sorted(set(language.rglob("*.py")) - set(library))),
        "asc.adv": (language / "adv", library),
        "asc.lib.host": (package / "lib" / "host", [package / "lib" / "host" / "wrappers.py"]),
    }
    found = []
    for module, (folder, sources) in modules.items():
        definitions = _definitions(sources)
        lists = [path for path in sources if path.name == "__init__.py"] or [folder / "__init__.py"]
        for name in [name for path in lists for name in _exported(path)]:
            label = f"{module}.{name}"
            ours = getattr(sys.modules[module], name, None)
            theirs = definitions.get(name, [])
            if ours is None:
                found.append(f"{label} is missing")
            elif theirs and isinstance(theirs[0], ast.ClassDef) and isinstance(ours, type):
                found += _of_class(label, theirs[0], ours)
            else:
                found += _of_function(label, theirs, ours)
    return list(dict.fromkeys(found))


if __name__ == "__main__":
    print("\n".join(differences(Path(sys.argv[1]))))
