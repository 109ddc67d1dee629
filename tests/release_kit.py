"""What this version offers, as flat facts, and which facts of a release it no longer holds.

It goes through public names and the command alone, so private code may move freely.
To pin a release, run `python tests/release_kit.py > tests/release/<version>.json` in its checkout.
"""

import ast
import dataclasses
import inspect
import io
import json
import sys
import tempfile
import types
import typing
from collections import ChainMap, defaultdict
from contextlib import chdir, redirect_stdout, suppress
from functools import cached_property
from importlib import import_module, metadata
from pathlib import Path
from unittest.mock import patch

import typer
from pydantic import BaseModel

import tracemask

MODULES = ("tracemask", "tracemask.adapter", "tracemask.studies", "tracemask_bite_proofs")
RESULTS = ("Report", "studies.ChecksStudy", "studies.FindingsStudy", "studies.ModesStudy")
APP = """
from tracemask import component

@component(kind="model")
def ask(prompt):
    return prompt.upper()

@component
def writer(question):
    return ask(f"Answer {question}")

@component
def critic(text):
    return ask(f"Rate {text}")

def answer(question):
    text = writer(question)
    rating = critic(text)
    return text + rating if question.startswith("2") else text
"""


def breaks(released, current):
    """A line for each fact that is gone or changed, and for each new thing that callers owe."""
    found = []
    for name, was in released.items():
        if name not in current:
            found.append(f"{name} is gone")
            continue
        for aspect, old in was.items():
            if not _holds(aspect, old, new := current[name].get(aspect)):
                found.append(f"{name}: {aspect} was {old}, and is {new}")
    for name in sorted(current.keys() - released.keys()):
        if current[name].get("required") and current[name]["of"] in released:
            found.append(f"{name} is new and required")
    return found


def _holds(aspect, old, new):
    match aspect:
        case "accepts":
            return new is not None and (
                set(old) <= {*new, *(n.replace("Mapping[", "dict[") for n in new)} or "Any" in new
            )
        case "gives":
            return new is not None and (set(new) <= set(old) or "Any" in old)
        case "required":
            return True
    return old == new


# Python


def python_facts():
    public = {
        f"{module}.{name}": getattr(import_module(module), name)
        for module in MODULES
        for name in import_module(module).__all__
    }
    return facts_of(public)


def facts_of(public):
    classes = {id(thing): name for name, thing in public.items() if inspect.isclass(thing)}
    facts = {}
    for name, thing in public.items():
        facts[name] = {}
        if inspect.isclass(thing):
            facts |= _class_facts(name, thing, classes)
        elif callable(thing):
            facts |= _signature_facts(name, thing, classes)
    return facts


def _class_facts(name, cls, classes):
    own = [base for base in cls.__mro__ if base.__module__ not in ("builtins", "abc", "typing")]
    own = [base for base in own if base is not BaseModel]
    facts = {name: {"exception": issubclass(cls, Exception)}}
    # A result is read and never built, and its JSON has the types of its fields.
    if issubclass(cls, BaseModel):
        facts |= {f"{name}.{field}": {} for field in cls.model_fields}
    elif any("__init__" in vars(base) for base in own):
        facts |= _signature_facts(f"{name}()", cls.__init__, classes, skip=1)
    if dataclasses.is_dataclass(cls):
        for field in dataclasses.fields(cls):
            if not field.name.startswith("_"):
                facts[f"{name}.{field.name}"] = {}
    for key in {key for base in own for key in vars(base) if not key.startswith(("_", "model_"))}:
        member = inspect.getattr_static(cls, key)
        facts[f"{name}.{key}"] = {}
        if isinstance(member, property | cached_property):
            getter = member.fget if isinstance(member, property) else member.func
            facts |= _signature_facts(f"{name}.{key}", getter, classes, skip=1)
        elif inspect.isroutine(member):
            method = getattr(cls, key)
            is_unbound = inspect.isfunction(member)
            if key not in getattr(cls, "__dataclass_fields__", ()):
                facts |= _signature_facts(f"{name}.{key}", method, classes, skip=int(is_unbound))
    return facts


def _signature_facts(name, function, classes, skip=0):
    signature = inspect.signature(function)
    scope = _scope(function)
    facts = {name: {}}
    if signature.return_annotation not in (signature.empty, None):
        facts[name]["gives"] = _types(signature.return_annotation, scope, classes)
    for position, parameter in enumerate(list(signature.parameters.values())[skip:]):
        stars = {parameter.VAR_POSITIONAL: "*", parameter.VAR_KEYWORD: "**"}.get(parameter.kind)
        if parameter.name.startswith("_"):
            continue
        fact = {"of": name, "accepts": _types(parameter.annotation, scope, classes)}
        if parameter.kind <= parameter.VAR_POSITIONAL:
            fact["position"] = position
        if parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
            fact["keyword"] = True
        if parameter.default is not parameter.empty:
            fact["default"] = _default(parameter.default)
        elif not stars:
            fact["required"] = True
        facts[f"{name}:{stars or parameter.name}"] = fact
    return facts


def _scope(function):
    """A signature may be put together from several modules, or name what only mypy imports."""
    ours = [vars(module) for name, module in sorted(sys.modules.items()) if "tracemask" in name]
    own = getattr(inspect.unwrap(function), "__globals__", {})
    public = [vars(import_module(module)) for module in MODULES]
    builtins = vars(import_module("builtins"))
    return ChainMap({}, own, builtins, *public, _imported_by_name(own), *ours, vars(typing))


def _imported_by_name(module):
    """With those under `if TYPE_CHECKING`, as another module may use their names too."""
    source = Path(module["__file__"]).read_text() if "__file__" in module else ""
    imports = (n for n in ast.walk(ast.parse(source)) if isinstance(n, ast.ImportFrom))
    return {
        alias.name: getattr(import_module(node.module), alias.name, None)
        for node in imports
        for alias in node.names
        if (node.module or "").startswith("tracemask")
    }


def _types(annotation, scope, classes):
    """The members of a union, spelt out. Aliases are resolved, and private classes are unnamed."""
    if isinstance(annotation, typing.ForwardRef):
        annotation = annotation.__forward_arg__
    if isinstance(annotation, str):
        return _types(eval(annotation, {}, scope), scope, classes)
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if origin in (typing.Union, types.UnionType):
        return sorted({name for member in arguments for name in _types(member, scope, classes)})
    if origin is typing.Literal:
        return sorted(map(repr, arguments))
    if origin is typing.Annotated:
        return _types(arguments[0], scope, classes)
    if isinstance(annotation, list) or arguments:
        inner = ", ".join(" | ".join(_types(a, scope, classes)) for a in arguments or annotation)
        return [f"{_types(origin, scope, classes)[0] if origin else ''}[{inner}]"]
    if annotation is inspect.Parameter.empty or isinstance(annotation, typing.TypeVar):
        return ["Any"]
    if annotation in (None, types.NoneType, ...):
        return ["..." if annotation is ... else "None"]
    if id(annotation) in classes:
        return [classes[id(annotation)]]
    is_private = getattr(annotation, "__module__", "").startswith("tracemask")
    return ["private" if is_private else annotation.__name__]


def _default(value):
    is_plain = value is None or isinstance(value, str | int | float | tuple)
    return repr(value) if is_plain else "an object"


# The command


def _main():
    [script] = metadata.entry_points(group="console_scripts", name="tracemask")
    return script.load()


def command_facts():
    mistyped = patch("sys.argv", ["tracemask", "?"])  # which loads every command
    with mistyped, patch.object(typer.Typer, "__call__", autospec=True) as started:
        _main()()
    return facts_of_command("tracemask", typer.main.get_command(started.call_args.args[0]))


def facts_of_command(name, command):
    facts = {name: {}}
    arguments = [each for each in command.params if each.param_type_name == "argument"]
    for parameter in command.params:
        fact = {"of": name, "accepts": _types(parameter.type_descriptor.annotation, {}, {})}
        if parameter.metavar == "N|auto":  # Typer has no unions, so the command reads the number
            fact["accepts"] = ["int", "str"]
        fact |= {"repeats": True} if parameter.multiple or parameter.nargs == -1 else {}
        fact |= {"variable": parameter.envvar} if parameter.envvar else {}
        fact |= {"required": True} if parameter.required else {"default": repr(parameter.default)}
        if parameter in arguments:
            facts[f"{name} argument {arguments.index(parameter) + 1}"] = fact
        else:
            facts |= {f"{name} {flag}": fact for flag in parameter.opts + parameter.secondary_opts}
    for word, inner in getattr(command, "commands", {}).items():
        facts |= facts_of_command(f"{name} {word}", inner)
    return facts


def _printed(line, *arguments):
    words = ["tracemask", *line.split(), *arguments]
    with patch.object(sys, "argv", words), redirect_stdout(io.StringIO()) as out:
        with suppress(SystemExit):
            _main()()
        return out.getvalue()


# JSON and the store


def result_facts():
    facts = {}
    for name in RESULTS:
        module, _, cls = f"tracemask.{name}".rpartition(".")
        schema = getattr(import_module(module), cls).model_json_schema(mode="serialization")
        facts |= facts_of_schema(cls, schema)
    return facts


def facts_of_schema(name, schema):
    found = defaultdict(set)

    def walk(path, node):
        if "$ref" in node:
            return walk(path, schema["$defs"][node["$ref"].rpartition("/")[2]])
        if "anyOf" in node:
            return [walk(path, member) for member in node["anyOf"]]
        found[path].add(node.get("type", "Any"))
        for value in node.get("enum", ()):
            found[f"{path}={value}"] = set()
        for key, inner in node.get("properties", {}).items():
            walk(f"{path}.{key}", inner)
        for inner in (node.get("items"), *node.get("prefixItems", ())):
            if inner:
                walk(f"{path}[]", inner)
        if isinstance(inner := node.get("additionalProperties"), dict):
            walk(f"{path}.*", inner)
        return None

    walk(name, schema)
    return {path: {"gives": sorted(kinds)} if kinds else {} for path, kinds in found.items()}


def facts_of_json(name, value):
    """For JSON that has no public model: its keys, and the types seen where it is not null."""
    found = defaultdict(set)

    def walk(path, node):
        kind = "number" if type(node) in (int, float) else type(node).__name__
        found[path] |= set() if node is None else {kind}
        if isinstance(node, dict):
            for key, inner in node.items():
                walk(f"{path}.{key}", inner)
        elif isinstance(node, list):
            for inner in node:
                walk(f"{path}[]", inner)

    walk(name, value)
    return {path: {"types": sorted(kinds)} if kinds else {} for path, kinds in found.items()}


def output_facts():
    """Monitors two versions of an app in the current folder, so that there is an alert."""
    Path("pinned.py").write_text(APP)
    for version in "12":
        Path("in.jsonl").write_text("".join(f'"{version} and {n}"\n' for n in range(6)))
        tracemask.instrument(version=version)
        _printed("record pinned.py:answer --inputs in.jsonl")
        _printed("monitor pinned.py:answer --once --threshold 0.3 --confidence 0.8")
    tracemask.uninstrument()

    def rows(query):
        return json.loads(_printed("sql --json", query))

    facts = {}
    for line in ("cost --json", "traces --json", "certify --size 2 --replicate --json -"):
        facts |= facts_of_json(line.split()[0], json.loads(_printed(line)))
    for kind in ("round", "alert"):
        stored = [json.loads(row[kind]) for row in rows(f"SELECT {kind} FROM monitor_{kind}s")]
        facts |= facts_of_json(f"monitor {kind}s", stored)
    for column in rows("FROM information_schema.columns"):
        facts["store {table_name}.{column_name}".format(**column)] = {"type": column["data_type"]}
    return facts


GROUPS = {
    "python": python_facts,
    "commands": command_facts,
    "results": result_facts,
    "outputs": output_facts,
}

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        groups = {name: sorted(find().items()) for name, find in GROUPS.items()}
    lines = {
        name: ",\n".join(f"    {json.dumps(key)}: {json.dumps(fact)}" for key, fact in facts)
        for name, facts in groups.items()
    }
    print(
        "{\n" + ",\n".join(f'  "{name}": {{\n{text}\n  }}' for name, text in lines.items()) + "\n}"
    )
