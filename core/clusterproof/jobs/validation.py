"""A base model that stops validating at the first errors, and predicates on its field types."""

from typing import Any, get_args, get_origin

from pydantic import BaseModel, ConfigDict, GetCoreSchemaHandler, model_validator

MAX_UNKNOWN_FIELDS = 5


class FailFastModel(BaseModel):
    """Stops validating each list and dictionary at its first invalid item.

    By default, pydantic reports every error, and each takes kilobytes of memory.
    """

    model_config = ConfigDict(defer_build=True)

    @classmethod
    def __get_pydantic_core_schema__(cls, source: Any, handler: GetCoreSchemaHandler) -> Any:
        schema = handler(source)
        _enable_fail_fast(schema)
        return schema

    @model_validator(mode="before")
    @classmethod
    def _truncate_unknown_fields(cls, fields: Any) -> Any:
        """Keep only the first unknown fields, because each is a separate error."""
        known_names = cls.model_fields
        if not isinstance(fields, dict) or len(fields) <= len(known_names) + MAX_UNKNOWN_FIELDS:
            return fields
        unknown_names = [name for name in fields if name not in known_names][:MAX_UNKNOWN_FIELDS]
        return {name: fields[name] for name in [*known_names, *unknown_names] if name in fields}


def accepts_type(annotation: object, expected_type: type) -> bool:
    """Return whether `expected_type` occurs anywhere in the type `annotation`."""
    return annotation is expected_type or any(
        accepts_type(argument, expected_type) for argument in get_args(annotation)
    )


def accepts_list(annotation: object) -> bool:
    """Return whether a list occurs anywhere in the type `annotation`."""
    return get_origin(annotation) is list or any(map(accepts_list, get_args(annotation)))


def _enable_fail_fast(node: object) -> None:
    """Set `fail_fast` on every collection in a pydantic core schema, in place."""
    if isinstance(node, dict):
        if node.get("type") in ("list", "dict", "tuple", "set", "frozenset"):
            node["fail_fast"] = True
        node = list(node.values())
    if isinstance(node, list | tuple):
        for child in node:
            _enable_fail_fast(child)
