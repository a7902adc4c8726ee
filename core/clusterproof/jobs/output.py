"""The output of a finished job: result.json, its tables and its other files."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any, Self

import pyarrow as pa
from pydantic import BaseModel
from pydantic_core import to_json

from clusterproof.jobs.arrow_stream import deserialize_table
from clusterproof.jobs.csv_writer import iter_csv_chunks
from clusterproof.jobs.diagnostics import Diagnostics
from clusterproof.jobs.output_directory import (
    ARCHIVE,
    REPORT,
    RESULT_FILE,
    WORKBOOK,
    Artifact,
    is_rendered,
)
from clusterproof.jobs.request import Options
from clusterproof.version import __version__

RESULT_FORMAT = 1


@dataclass(frozen=True)
class JobOutput:
    result: dict[str, Any]
    tables: Mapping[str, pa.Table]
    """The tables, by artifact name without the `.csv` suffix."""
    input_paths: tuple[Path, ...] = ()
    """The files that a local job read, which its output files must not overwrite."""
    files: Mapping[str, bytes] = field(default_factory=dict)
    """The content of the files that are not tables, by artifact name."""

    @classmethod
    def from_results(
        cls,
        kind: str,
        options: Options,
        diagnostics: Diagnostics,
        summary: BaseModel,
        tables: dict[str, pa.Table],
        figures: list[str],
        files: Mapping[str, bytes] | None = None,
    ) -> Self:
        """Assemble a job's output.

        Args:
            kind: The job's key in `kinds.KINDS`.
            options: Recorded as `parameters` in result.json.
            diagnostics: The inputs, decisions, findings, warnings and further tables to record.
            summary: Recorded as `summary`.
            tables: The tables, by artifact name without the `.csv` suffix.
            figures: The names, without suffix, of the figures that the report renders.
            files: Other artifacts, by name.
        """
        tables = tables | {k: deserialize_table(data) for k, data in diagnostics.tables.items()}
        parameters = options.model_dump() | diagnostics.column_inputs
        fields = {
            "summary": summary.model_dump(),
            "parameters": parameters,
            "seed": parameters.get("seed"),
        }
        figure_names = [f"{name}.{suffix}" for name in figures for suffix in ("svg", "png")]
        data_names = [*(files or {}), *(f"{name}.csv" for name in tables)]
        names = [*data_names, REPORT, *figure_names, WORKBOOK, ARCHIVE]
        return cls(_build_result(kind, fields, diagnostics, names), tables, files=files or {})

    @classmethod
    def from_dry_run(cls, kind: str, diagnostics: Diagnostics) -> Self:
        """Build the output of a dry run of `kind`, which has only the `diagnostics`."""
        return cls(_build_result(kind, {"dry_run": True}, diagnostics, []), {})

    def serialize_result(self) -> bytes:
        """Return the content of result.json. NaN and infinity become null."""
        return to_json(self.result, indent=2, inf_nan_mode="null") + b"\n"

    def iter_artifacts(self) -> Iterator[Artifact]:
        """Yield the name and content of each artifact that needs no rendering."""
        yield RESULT_FILE, [self.serialize_result()]
        for name, data in self.files.items():
            yield name, [data]
        for name, table in self.tables.items():
            yield f"{name}.csv", iter_csv_chunks(table)

    def list_rendered_names(self) -> list[str]:
        """Return the names of the artifacts that are rendered from the tables on demand."""
        return list(filter(is_rendered, self.result["artifacts"]))


def _build_result(
    kind: str, fields: dict[str, Any], diagnostics: Diagnostics, names: list[str]
) -> dict[str, Any]:
    return {
        "format": RESULT_FORMAT,
        "kind": kind,
        **fields,
        "findings": [finding.model_dump() for finding in diagnostics.findings],
        "warnings": diagnostics.warnings,
        "decisions": diagnostics.decisions,
        "inputs": diagnostics.sources,
        "artifacts": [RESULT_FILE, *names],
        "versions": _read_versions(),
    }


@cache
def _read_versions() -> dict[str, str]:
    libraries = ["numba", "numpy", "pyarrow", "scikit-learn", "scipy"]
    return {"clusterproof": __version__} | {name: version(name) for name in libraries}
