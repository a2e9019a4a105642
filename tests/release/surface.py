"""Describes the public names and the command line of the devkit on the import path, one line for each.

A Python name is `module`, `module:name` or `module:Class.member`, followed by its parameters if it has any.
Only the presence of a default is kept, as in `devkit.checks.suite:run(cluster, *, node=...)`.
"""

import ast
import enum
import importlib
import inspect
import sys
import types
from pathlib import Path
from typing import TypeVar

import typer

import devkit
from devkit.cli.app import app

PACKAGE = Path(devkit.__file__).parent
NEEDS_TORCH = "devkit.pod.workloads"  # these modules are read and not imported


def python_names():
    lines = []
    for file in sorted(PACKAGE.rglob("*.py")):
        parts = file.relative_to(PACKAGE.parent).with_suffix("").parts
        parts = parts[:-1] if parts[-1] == "__init__" else parts
        if any(part.startswith("_") for part in parts):
            continue
        module = ".".join(parts)
        lines.append(module)
        for name in _public_names(module, file):
            lines.append(f"{module}:{name}{parameters(module, name)}")
    return lines


def parameters(module, name):
    """The parameters of a name in brackets, or "" if it is no function or class. Raises if it is gone."""
    if module.startswith(NEEDS_TORCH):
        return _read_parameters(module, name)
    found = importlib.import_module(module)
    for part in filter(None, name.split(".")):
        if _is_field(found, part):
            return ""
        found = getattr(found, part)
    is_function = inspect.isroutine(found) and callable(found)  # a cached property is only the first
    if not is_function and not _has_own_constructor(found):
        return ""
    signature = inspect.signature(found)
    bare = [
        parameter.replace(
            annotation=parameter.empty,
            default=parameter.empty if parameter.default is parameter.empty else ...,
        )
        for parameter in signature.parameters.values()
    ]
    return str(inspect.Signature(bare)).replace("=Ellipsis", "=...")


def command_line():
    """Lines such as `submit`, `submit --expect VALUE...` and `logs #1 (required)`."""
    group = typer.main.get_command(app)
    lines = _describe_command("devkit", group)
    for name in list(group.commands):
        _, command, _ = group.resolve_command(typer.Context(group), [name])
        lines += _describe_command(name, command)
    return lines


def _describe_command(name, command):
    lines, position = [name], 0
    for parameter in command.params:
        repeats = "..." if parameter.multiple or parameter.nargs == -1 else ""
        required = " (required)" if parameter.required else ""
        if parameter.param_type_name == "argument":
            position += 1
            lines.append(f"{name} #{position}{repeats}{required}")
            continue
        for flag in [*parameter.opts, *parameter.secondary_opts]:
            value = "" if parameter.is_flag else " VALUE"
            lines.append(f"{name} {flag}{value}{repeats}{required}")
    return lines


def _public_names(module, file):
    """What the file defines or lists in `__all__`. What it merely imports belongs to another module."""
    names = list(_definitions(ast.parse(file.read_text("utf-8")).body))
    if not module.startswith(NEEDS_TORCH):
        imported = importlib.import_module(module)
        names = [name for name in names if not isinstance(getattr(imported, name, None), TypeVar)]
        names += [name for name in getattr(imported, "__all__", []) if name not in names]
    return [name for name in names if not any(part.startswith("_") for part in name.split("."))]


def _definitions(body, prefix=""):
    """The statements of a module or class by the dotted names that they define."""
    found = {}
    for statement in body:
        if isinstance(statement, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            found[prefix + statement.name] = statement
        if isinstance(statement, ast.ClassDef):
            found |= _definitions(statement.body, f"{prefix}{statement.name}.")
        if isinstance(statement, ast.Assign | ast.AnnAssign):
            targets = statement.targets if isinstance(statement, ast.Assign) else [statement.target]
            for node in ast.walk(ast.Tuple(targets)):
                if isinstance(node, ast.Name):
                    found[prefix + node.id] = statement
    return found


def _read_parameters(module, name):
    path = PACKAGE.parent.joinpath(*module.split("."))
    file = path / "__init__.py" if path.is_dir() else path.with_suffix(".py")
    if not file.exists():
        raise ImportError(module)
    if not name:
        return ""
    definitions = _definitions(ast.parse(file.read_text("utf-8")).body)
    owner, dot, member = name.partition(".")
    statement = definitions.get(owner)
    if isinstance(statement, ast.Assign) and isinstance(statement.value, ast.Name):
        name = statement.value.id + dot + member  # an alias, which keeps a released name
    if name not in definitions:
        raise AttributeError(name)
    function = definitions.get(f"{name}.__init__", definitions[name])
    if not isinstance(function, ast.FunctionDef | ast.AsyncFunctionDef):
        return ""
    arguments = function.args
    for node in ast.walk(arguments):
        if isinstance(node, ast.arg):
            node.annotation = None
    arguments.defaults = [ast.Constant(...) for _ in arguments.defaults]
    arguments.kw_defaults = [default and ast.Constant(...) for default in arguments.kw_defaults]
    return f"({ast.unparse(arguments)})"


def _is_field(owner, name):
    """A field with no default is declared in its class, but is no attribute of it."""
    return inspect.isclass(owner) and any(name in inspect.get_annotations(base) for base in owner.__mro__)


def _has_own_constructor(found):
    """Python's own constructors, such as those of exceptions and enums, differ between its versions."""
    if not inspect.isclass(found) or isinstance(found, types.GenericAlias | enum.EnumMeta):
        return False
    if hasattr(found, "model_fields"):
        return True
    if getattr(found, "_is_protocol", False):
        return False
    ours = [base for base in found.__mro__ if base.__module__.partition(".")[0] == "devkit"]
    return any("__init__" in vars(base) or "_fields" in vars(base) for base in ours)


if __name__ == "__main__":
    describe = {"python": python_names, "commands": command_line}[sys.argv[1]]
    print("\n".join(describe()))
