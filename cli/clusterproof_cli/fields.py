"""Convert a command option or a manifest cell to the value of a request field."""

from collections.abc import Callable
from typing import Any

from pydantic.fields import FieldInfo

from clusterproof.errors import InputError
from clusterproof.inputs.saved_sources import KeptClassifier
from clusterproof.inputs.sources import BuiltinSource, InputResolver, JobAssignments
from clusterproof.jobs.request import FileSource
from clusterproof.jobs.validation import accepts_type


def resolve_field_value(field: FieldInfo, value: Any, resolver: InputResolver) -> Any:
    """Return `value` for an option, or its source, registered with `resolver`, for an input."""
    if not accepts_type(field.annotation, FileSource):
        return value
    if accepts_type(field.annotation, KeptClassifier):
        return resolver.resolve_classifier(value)
    resolve: Callable[[Any], Any] = resolver.resolve_table
    if accepts_type(field.annotation, str):
        resolve = resolver.resolve_labels
    elif accepts_type(field.annotation, JobAssignments):
        resolve = resolver.resolve_assignments
    elif accepts_type(field.annotation, BuiltinSource):
        resolve = resolver.resolve_gene_sets
    return [resolve(item) for item in value] if isinstance(value, list) else resolve(value)


def parse_metadata(texts: list[str]) -> dict[str, str]:
    if invalid := [text for text in texts if "=" not in text]:
        raise InputError(f"--metadata expects KEY=VALUE, not {invalid[0]!r}")
    return dict(text.split("=", 1) for text in texts)
