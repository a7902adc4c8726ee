"""Requests as format 1 serialized them, which is needed to match its stored fingerprints."""

import json
from functools import cache
from pathlib import Path
from typing import Any

from clusterproof.jobs.request import JobRequest


def convert_to_format_1(request: JobRequest) -> dict[str, Any]:
    """Return the request's fields with format 1's defaults, omitting newer options at defaults."""
    defaults, fields = _load_defaults().get(request.kind, {}), json.loads(request.model_dump_json())
    explicit_fields = {
        name: value
        for name, value in fields.items()
        if name in request.model_fields_set
        and value is not None
        and (name in defaults or value != type(request).model_fields[name].default)
    }
    return defaults | explicit_fields


@cache
def _load_defaults() -> dict[str, dict[str, Any]]:
    """Return the default of each field in format 1, by job kind and in field order."""
    return dict(json.loads(Path(__file__).with_name("defaults.json").read_text()))
