"""Build each job kind's form from the JSON schema of its request."""

from collections.abc import Iterator
from functools import cache
from typing import Any, Literal

from fastapi import APIRouter
from pydantic import BaseModel

from clusterproof.inputs.saved_sources import KeptClassifier, SavedCollection
from clusterproof.inputs.sources import BUILTIN_NAMES, BuiltinSource, InlineList
from clusterproof.jobs.request import FileSource, JobRequest
from clusterproof.kinds import REQUESTS
from clusterproof_api.web import labels
from clusterproof_api.web.examples import has_example
from clusterproof_api.web.labels import KindLabels
from clusterproof_api.web.option_groups import GROUPS, find_group

Schema = dict[str, Any]
Control = Literal["source", "choice", "number", "name", "json"]

router = APIRouter()


class Choice(BaseModel):
    value: bool | int | str
    label: str


class FormField(BaseModel):
    name: str
    label: str
    help: str
    control: Control
    is_list: bool
    is_required: bool
    is_primary: bool
    """Whether the field is shown outside "More options"."""
    group: str
    """Its heading under "More options"."""
    default: Any
    choices: list[Choice]
    """For a source field, the built-in collections."""
    accepts_column: bool
    accepts_classifier: bool
    accepts_collection: bool
    accepts_directory: bool
    accepts_pasted_list: bool
    column_sources: list[str]
    """Input fields. The value is a column name in the first of them that is set."""
    joins_sources: bool
    class_field: str | None
    """A field that names a column. The value is a class in that column."""
    per_item_of: str | None
    """A list of inputs. The value may be a list with one element for each of them."""


class Form(BaseModel):
    kind: str
    title: str
    question: str
    summary: str
    has_example: bool
    groups: list[str] = list(GROUPS)
    fields: list[FormField]


@router.get("/forms")
@cache
def list_forms() -> list[Form]:
    kinds = dict.fromkeys([*labels.KINDS, *REQUESTS])
    return [build_form(kind, REQUESTS[kind]) for kind in kinds]


def build_form(kind: str, request: type[JobRequest]) -> Form:
    """Build the form of `kind`, with a field for each option that `request` adds to JobRequest."""
    schema = request.model_json_schema()
    names = [name for name in request.model_fields if name not in JobRequest.model_fields]
    fields = [_build_field(kind, name, schema, request.positional_fields) for name in names]
    default_labels = KindLabels(labels.format_label(kind), request.__doc__ or "")
    kind_labels = labels.KINDS.get(kind, default_labels)
    return Form(
        kind=kind,
        title=kind_labels.title,
        question=kind_labels.question,
        summary=kind_labels.summary,
        has_example=has_example(request),
        fields=sorted(fields, key=_compute_sort_key),
    )


def _build_field(
    kind: str, name: str, request: Schema, positional_fields: tuple[str, ...]
) -> FormField:
    schema, overrides = request["properties"][name], labels.get_overrides(kind, name)
    variants = list(_iter_variants(schema, request.get("$defs", {})))
    models = {variant.get("title") for variant in variants if variant.get("type") == "object"}
    types = {variant.get("type") for variant in variants}
    choices = [choice for variant in variants for choice in _list_choices(variant)]
    is_source, is_required = FileSource.__name__ in models, name in request.get("required", [])
    accepts_list = InlineList.__name__ in models
    accepts_column = is_source and "string" in types
    help_text = labels.HELP_IF_REQUIRED.get(name) if is_required else None
    return FormField(
        name=name,
        label=overrides.label or labels.format_label(name),
        help=help_text or overrides.help or schema.get("description", ""),
        control="source" if is_source else _select_control(choices, types - {"array", "null"}),
        is_list="array" in types,
        is_required=is_required,
        is_primary=is_required or (is_source if overrides.primary is None else overrides.primary),
        group=find_group(name),
        default=schema.get("default"),
        choices=choices,
        accepts_column=accepts_column,
        accepts_classifier=KeptClassifier.__name__ in models,
        accepts_collection=SavedCollection.__name__ in models,
        accepts_directory=is_source and name in positional_fields and not accepts_list,
        accepts_pasted_list=accepts_list,
        column_sources=list(
            overrides.column_sources or (positional_fields if accepts_column else ())
        ),
        joins_sources=overrides.joins_sources,
        class_field=overrides.class_field,
        per_item_of=overrides.per_item_of,
    )


def _iter_variants(schema: Schema, definitions: dict[str, Schema]) -> Iterator[Schema]:
    """Yield each schema that a value or a list element may match, with `$ref` resolved."""
    if "$ref" in schema:
        yield from _iter_variants(definitions[schema["$ref"].rpartition("/")[2]], definitions)
    elif alternatives := schema.get("anyOf") or schema.get("oneOf"):
        for alternative in alternatives:
            yield from _iter_variants(alternative, definitions)
    else:
        yield schema
        if "items" in schema:
            yield from _iter_variants(schema["items"], definitions)


def _list_choices(schema: Schema) -> list[Choice]:
    if schema.get("type") == "boolean":
        return [Choice(value=True, label="yes"), Choice(value=False, label="no")]
    if schema.get("title") == BuiltinSource.__name__:
        return [Choice(value=n, label=labels.COLLECTIONS.get(n, n)) for n in BUILTIN_NAMES]
    return [Choice(value=v, label=str(v).replace("_", " ")) for v in schema.get("enum", [])]


def _select_control(choices: list[Choice], types: set[str | None]) -> Control:
    if choices:
        return "choice"
    if types and types <= {"integer", "number"}:
        return "number"
    return "name" if types == {"string"} else "json"


def _compute_sort_key(field: FormField) -> int:
    if field.name in labels.FIELDS:
        return list(labels.FIELDS).index(field.name)
    return -1 if field.is_primary else len(labels.FIELDS)
