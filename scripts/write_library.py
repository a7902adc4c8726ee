"""Copy each kind's options into the library's signatures and docstrings.

Run it, and write_reference.py, after changing an option. A test fails until then.
"""

import json
import re
import subprocess
import sys
import textwrap
import types
from pathlib import Path
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic.fields import FieldInfo

from clusterproof.jobs.request import FileSource
from clusterproof.kinds import REQUESTS
from clusterproof_cli.fields import accepts_type

ANALYSES = Path(__file__).parents[1] / "core/clusterproof/library/analyses.py"
# These come first, since most jobs need them.
USUAL = ["by", "reference", "test", "classes", "block", "covariates", "dataset_column"]
# In a data frame a class may be a number, so the library takes more than the request does.
CLASS_NAMES = {
    "reference": "str | float",
    "test": "str | float",
    "classes": "Sequence[str | float]",
}


def annotation_text(annotation: Any) -> str:
    """As the library spells it: without constraints, and with Sequence and Mapping."""
    origin, parts = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return annotation_text(parts[0])
    if origin in (Union, types.UnionType):
        return " | ".join(map(annotation_text, parts))
    if origin is Literal:
        return f"Literal{json.dumps(parts)}"
    if origin in (list, dict):
        container = "Sequence" if origin is list else "Mapping"
        return f"{container}[{', '.join(map(annotation_text, parts))}]"
    return "None" if annotation is type(None) else str(annotation.__name__)


def parameter(name: str, field: FieldInfo) -> str:
    annotation, default = annotation_text(field.annotation), field.default
    if name in CLASS_NAMES:
        annotation = CLASS_NAMES[name] + " | None" * (default is None)
    if field.is_required():
        return f"{name}: {annotation},"
    if isinstance(default, dict):
        return f"{name}: {annotation} | None = None,"
    return f"{name}: {annotation} = {tuple(default) if isinstance(default, list) else default!r},"


def with_options(source: str) -> str:
    """Rewrite each method's parameters after `# The options.`, and its docstring's `Options:`."""
    for kind in REQUESTS.values():
        fields = {n: f for n, f in kind.model_fields.items() if n not in ("kind", "dry_run")}
        names = [
            name for name, field in fields.items() if not accepts_type(field.annotation, FileSource)
        ]
        names.sort(key=lambda name: ([*USUAL, name].index(name), name == "metadata"))
        parameters = "".join(f"        {parameter(name, fields[name])}\n" for name in names)
        described = "".join(
            textwrap.fill(
                f"{name}: {fields[name].description}",
                100,
                initial_indent=" " * 12,
                subsequent_indent=" " * 16,
            )
            + "\n"
            for name in names
        )
        signature = rf"(def {kind.command}\(.*?# The options\.\n).*?"
        parts = signature + r"(    \) -> .*?Options:\n).*?(\n +Example:)"
        (found,) = re.finditer(parts, source, re.DOTALL)
        method = found[1] + parameters + found[2] + described + found[3]
        source = source[: found.start()] + method + source[found.end() :]
    formatter: list[str | Path] = [
        sys.executable,
        "-m",
        "ruff",
        "format",
        "--stdin-filename",
        ANALYSES,
    ]
    return subprocess.run(
        formatter, input=source, text=True, capture_output=True, check=True
    ).stdout


if __name__ == "__main__":
    ANALYSES.write_text(with_options(ANALYSES.read_text()))
