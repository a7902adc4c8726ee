"""The result classes of the library: their base class here, and a module for each kind of job."""

# Without this, `inspect.signature` fails on the types that are imported only for checking.
from __future__ import annotations

import io
import os
from collections.abc import Container
from dataclasses import dataclass
from functools import partial
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_type_hints

import pandas as pd
import pyarrow as pa

from clusterproof.errors import InputError, format_names
from clusterproof.jobs.findings import Finding, read_findings
from clusterproof.jobs.output import JobOutput
from clusterproof.jobs.request import Headline
from clusterproof.kinds import build_headline, build_report_page
from clusterproof.library.writing import write_output

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FilePath = str | os.PathLike[str]


@dataclass(frozen=True, repr=False, eq=False)
class Result:
    """The result of an analysis: a typed `summary`, and a data frame for each CSV file, by name."""

    _output: JobOutput
    job: str | None
    """The job's ID, if it ran on a service."""

    @classmethod
    def build_fields(cls, output: JobOutput) -> dict[str, Any]:
        """Return the subclass's field values: `summary`, and each table as an indexed frame."""
        summary = get_type_hints(cls)["summary"].model_validate(output.result["summary"])
        return to_frames(output, indexed=output.tables) | {"summary": summary}

    @property
    def details(self) -> dict[str, Any]:
        """The complete content of result.json."""
        return self._output.result

    @property
    def warnings(self) -> list[str]:
        """The analysis's warnings. Each was also issued as a `ResultWarning`."""
        return list(self.details["warnings"])

    @property
    def findings(self) -> list[Finding]:
        """The findings of [quality control](guides/quality.md#findings), most severe first."""
        return read_findings(self.details)

    @property
    def figures(self) -> list[str]:
        """The names that `figure` accepts."""
        artifacts = self.details["artifacts"]
        return [name.removesuffix(".svg") for name in artifacts if name.endswith(".svg")]

    def figure(self, name: str) -> Figure:
        """Draw the report's figure `name` as a new matplotlib figure, to modify or to save.

        Example:
            >>> data = clusterproof.example_data()
            >>> result = clusterproof.compare(data.a, data.b)
            >>> result.figure("embedding").savefig("embedding.pdf")
        """
        from clusterproof.report.plotting.drawing import use_style
        from clusterproof.report.rendering import draw_figure

        if name not in self.figures:
            raise InputError(f'unknown figure "{name}"; expected {format_names(self.figures, 20)}')
        with use_style():
            figure = draw_figure(build_report_page(self._output), name)
            figure.draw_without_rendering()  # Ticks are created lazily, and need the style.
        # Without pyplot, a notebook would show only the figure's name.
        vars(figure)["_repr_png_"] = partial(_render_png, figure)
        return figure

    def write(self, folder: FilePath, overwrite: bool = False, report: bool = True) -> None:
        """Write the same files as the command. `report=False` writes only the tables."""
        write_output(self._output, Path(folder), overwrite, report)

    def _build_headline(self) -> Headline:
        return build_headline(self.details)

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {' '.join(self._build_headline().sentences)}>"

    def _repr_html_(self) -> str:
        headline = self._build_headline()
        tables = [name for name, value in vars(self).items() if isinstance(value, pd.DataFrame)]
        captions = [
            *(f"Note: {warning}" for warning in self.warnings if warning not in headline.sentences),
            f"Tables: {format_names(tables, 20)}.",
        ]
        captions.append(f"Figures: {format_names(self.figures, 12)}.")
        rows = pd.DataFrame(headline.rows).to_html(
            index=False, na_rep="", float_format="{:.3g}".format
        )
        return "".join(
            [
                *(f"<p>{escape(sentence)}</p>" for sentence in headline.sentences),
                rows if headline.rows else "",
                *(f"<p><small>{escape(note)}</small></p>" for note in captions),
            ]
        )


def _render_png(figure: Figure) -> bytes:
    file = io.BytesIO()
    figure.savefig(file, format="png")
    return file.getvalue()


def to_frames(output: JobOutput, indexed: Container[str] = ()) -> dict[str, Any]:
    """Return the tables of `output` by name; those in `indexed` are indexed by the first column."""
    return {name: to_frame(table, name in indexed) for name, table in output.tables.items()}


def to_frame(table: pa.Table, is_indexed: bool) -> pd.DataFrame:
    """Convert `table` to a data frame, with its first column as the index if `is_indexed`."""
    columns = table.remove_column(0) if is_indexed else table
    frame: pd.DataFrame = columns.to_pandas(use_threads=False)
    if is_indexed:
        frame.index = pd.Index(table.column(0).to_pandas(), name=table.column_names[0])
    return frame
