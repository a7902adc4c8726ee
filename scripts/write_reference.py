"""Generate docs/reference.md from the library's source. A test fails while it is stale.

The objects are found at run time. griffe reads their annotations as they are written, and the
docstrings of attributes, which Python discards.
"""

import dataclasses
import inspect
import textwrap
from collections.abc import Iterable, Iterator
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any, get_args, get_type_hints

import griffe
from pydantic import BaseModel

import clusterproof
from clusterproof.kinds import REQUESTS
from clusterproof.library.result_kinds import RESULT_CLASSES
from clusterproof.library.results import Result
from clusterproof_cli.client import Client
from clusterproof_cli.errors import JobFailedError, ServiceError

TARGET = Path(__file__).parents[1] / "docs/reference.md"
INTRODUCTION = """# Python reference

`scripts/write_reference.py` generates this page from the source, and the tests run its examples.
It covers the [functions](#functions), the [types of their inputs](#input-types), their
[results](#results) and [summaries](#summaries), the service's [client](#client) and its
[records](#records), and the [exceptions](#exceptions).

## Functions

Each analysis is a function of `clusterproof`. Its parameters are also the options of its command
and the fields of its HTTP request. Those after `*` are keyword-only."""
RESULTS_INTRODUCTION = """## Results

Each data frame is the CSV file of the same name, whose columns the
[guides](README.md#how-to-guides) describe. Its index is the file's first column, except in the
results of `compare`, `assess_clusters` and `calibrate`."""
SUMMARIES_INTRODUCTION = """## Summaries

These pydantic models are a result's `summary` and `findings`, as in `result.json`. Each is followed
by the models of its fields."""
# Shared parameters are described under the first function that has them.
FUNCTION_NAMES = list(dict.fromkeys(["study", *(k.get_function_name() for k in REQUESTS.values())]))


@cache
def load_module(name: str) -> griffe.Module:
    """Parse one module. Loading its whole package would take seconds."""
    path = Path(inspect.getfile(import_module(name)))
    return griffe.visit(name, path, path.read_text(), docstring_parser="google")


def load_source(value: Any) -> Any:
    """Return griffe's model of a function or a class."""
    return load_module(value.__module__)[value.__qualname__]


def wrap_text(text: str, indent: str = "") -> str:
    return textwrap.fill(
        " ".join(text.split()),
        120,
        subsequent_indent=indent,
        break_long_words=False,
        break_on_hyphens=False,
    )


def format_names(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def format_item(declaration: str, description: str) -> str:
    return wrap_text(f"- `{declaration}`{' – ' * bool(description)}{description}", "  ")


def format_declaration(parameter: griffe.Parameter) -> str:
    if parameter.kind is griffe.ParameterKind.var_positional:
        return f"*{parameter.name}: {parameter.annotation}"
    if parameter.kind is griffe.ParameterKind.var_keyword:
        return f"**{parameter.name}: {parameter.annotation}"
    default = "" if parameter.default is None else f" = {parameter.default}"
    return f"{parameter.name}: {parameter.annotation}{default}"


def list_declarations(function: griffe.Function) -> list[str]:
    """List the parameters, with `*` before the keyword-only ones."""
    declarations: list[str] = []
    for parameter in function.parameters:
        is_keyword_only = parameter.kind is griffe.ParameterKind.keyword_only
        if is_keyword_only and not any(text.startswith("*") for text in declarations):
            declarations.append("*")
        declarations += [format_declaration(parameter)] * (parameter.name != "self")
    return declarations


def iter_docstring_blocks(source: griffe.Object) -> Iterator[str]:
    """Yield the paragraphs and the examples of a docstring."""
    for section in source.docstring.parsed if source.docstring else []:
        if isinstance(section, griffe.DocstringSectionText):
            yield from map(wrap_text, section.value.split("\n\n"))
        elif isinstance(section, griffe.DocstringSectionAdmonition):
            yield f"```pycon\n{section.value.description}\n```"


def get_parameter_descriptions(source: griffe.Object) -> dict[str, str]:
    sections = source.docstring.parsed if source.docstring else []
    return {
        parameter.name: parameter.description
        for section in sections
        if isinstance(section, griffe.DocstringSectionParameters)
        for parameter in section.value
    }


def iter_function_blocks() -> Iterator[str]:
    """Document each analysis. A parameter that an earlier one has is only named."""
    owner_by_item: dict[str, str] = {}
    for name in [*FUNCTION_NAMES, "example_data"]:
        function = load_source(getattr(clusterproof, name))
        descriptions, items = get_parameter_descriptions(function), []
        positional: list[str] = []
        shared_by_owner: dict[str, list[str]] = {}
        for parameter in function.parameters:
            item = format_item(format_declaration(parameter), descriptions[parameter.name])
            if parameter.kind is not griffe.ParameterKind.keyword_only:
                positional.append(format_declaration(parameter).partition(":")[0])
            if (owner := owner_by_item.setdefault(item, name)) == name:
                items.append(item)
            else:
                shared_by_owner.setdefault(owner, []).append(parameter.name)
        if len(positional) < len(function.parameters):
            positional += ["..."] if "*" in "".join(positional) else ["*", "..."]
        summary, *examples = iter_docstring_blocks(function)
        yield f"### `{name}`"
        yield f"```python\nclusterproof.{name}({', '.join(positional)}) -> {function.returns}\n```"
        yield summary
        yield "\n".join(items)
        for owner, names in shared_by_owner.items():
            yield wrap_text(f"It shares these with [`{owner}`](#{owner}): {format_names(names)}.")
        yield from examples


def iter_method_blocks(name: str, method: griffe.Function, source: griffe.Object) -> Iterator[str]:
    """Document a method, whose docstring is that of `source`, as a list item."""
    blocks = list(iter_docstring_blocks(source))
    examples = [block for block in blocks if block.startswith("```")]
    text = " ".join(block for block in blocks if block not in examples)
    returns = f" -> {method.returns}" * (method.name != "__init__")
    lines = [format_item(f"{name}({', '.join(list_declarations(method))}){returns}", text)]
    for parameter, description in get_parameter_descriptions(source).items():
        lines.append(textwrap.indent(format_item(parameter, description), "  "))
    yield "\n".join(lines)
    yield from examples


def list_members(cls: type) -> list[Any]:
    """List the public members of `cls`, including inherited ones, but not those of `Result`."""
    bases = [base for base in reversed(cls.__mro__) if base.__module__.startswith("clusterproof")]
    members = {
        name: member
        for base in bases
        if base is cls or base is not Result
        for name, member in load_source(base).members.items()
        if not name.startswith("_") and name != "model_config"
    }
    return [member for member in members.values() if "classmethod" not in member.labels]


def iter_class_blocks(cls: type) -> Iterator[str]:
    """Document the attributes of `cls` and, unless it is a pydantic model, its methods."""
    is_model = issubclass(cls, BaseModel)
    fields = getattr(cls, "model_fields", {})
    members, items = list_members(cls), []
    names_by_type: dict[str, list[str]] = {}
    for member in members:
        if member.is_attribute and (member.name in fields or not is_model):
            text = " ".join(iter_docstring_blocks(member))
            if text := text or (is_model and fields[member.name].description) or "":
                items.append(format_item(f"{member.name}: {member.annotation}", text))
            else:
                names_by_type.setdefault(str(member.annotation), []).append(member.name)
    yield f"### `{cls.__name__}`"
    yield from iter_docstring_blocks(load_source(cls))
    plain = [format_item(f"{', '.join(n)}: {kind}", "") for kind, n in names_by_type.items()]
    yield "\n".join(plain + items)
    for member in members:
        if member.is_function and not is_model:
            yield from iter_method_blocks(member.name, member, member)


def collect_classes(annotations: Iterable[Any]) -> list[type]:
    """List the dataclasses and models that `annotations` contain, also through their fields."""
    classes: list[type] = []

    def add_classes(annotation: Any) -> None:
        is_class = isinstance(annotation, type) and annotation not in classes
        if is_class and (dataclasses.is_dataclass(annotation) or issubclass(annotation, BaseModel)):
            classes.append(annotation)
            public_names = {member.name for member in list_members(annotation)}
            for name, hint in get_type_hints(annotation).items():
                if name in public_names:
                    add_classes(hint)
        for argument in get_args(annotation):
            add_classes(argument)

    for annotation in annotations:
        add_classes(annotation)
    return classes


def iter_client_blocks() -> Iterator[str]:
    source = load_source(Client)
    methods = [m for m in list_members(Client) if m.is_function]
    yield "## Client"
    yield "Import it from `clusterproof_cli.client`; see the [examples](api.md#from-python)."
    yield from iter_method_blocks("Client", source["__init__"], source)
    yield wrap_text(
        f"Its methods {format_names(FUNCTION_NAMES)} run the [functions](#functions) of the same "
        "names on the service. It also has these methods:"
    )
    yield "\n".join(block for m in methods for block in iter_method_blocks(m.name, m, m))
    yield "## Records"
    yield "The client's methods return these pydantic models, which are the API's responses."
    returns = (get_type_hints(getattr(Client, method.name))["return"] for method in methods)
    for cls in collect_classes(returns):
        if cls.__module__.startswith("clusterproof_store."):
            yield from iter_class_blocks(cls)


def iter_blocks() -> Iterator[str]:
    yield INTRODUCTION
    yield from iter_function_blocks()

    yield "## Input types"
    aliases = load_module("clusterproof.library.arguments").type_aliases.values()
    yield "\n".join(
        format_item(f"{alias.name} = {alias.value}", alias.docstring.value)
        for alias in aliases
        if alias.docstring
    )

    example_class = get_type_hints(clusterproof.example_data)["return"]
    results = [Result, *RESULT_CLASSES.values(), clusterproof.StratifiedStudyResult, example_class]
    classes = collect_classes(results)
    yield RESULTS_INTRODUCTION
    for cls in filter(dataclasses.is_dataclass, classes):
        yield from iter_class_blocks(cls)
    yield SUMMARIES_INTRODUCTION
    for cls in classes:
        if issubclass(cls, BaseModel):
            yield from iter_class_blocks(cls)

    yield from iter_client_blocks()
    yield "## Exceptions"
    errors = [clusterproof.InputError, clusterproof.ResultWarning, ServiceError, JobFailedError]
    yield "\n".join(
        format_item(f"{e.__module__}.{e.__name__}({e.__bases__[0].__name__})", e.__doc__ or "")
        for e in errors
    )


def generate_reference() -> str:
    return "\n\n".join(filter(None, iter_blocks())) + "\n"


if __name__ == "__main__":
    TARGET.write_text(generate_reference())
