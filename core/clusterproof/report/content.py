"""The content of a report, as each kind of job's `build_page` returns it.

Tables and charts are given as functions, so that a worker computes only the part that it renders.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Literal, NamedTuple, Self

from clusterproof.report.columns import Column, build_row_columns
from clusterproof.report.plotting.charts import Chart


@dataclass(frozen=True)
class FigureSpec:
    """A figure's text, and the function that describes its chart."""

    name: str
    """The name of its files, without `.svg` or `.png`."""
    title: str
    caption: str
    build: Callable[[], Chart]
    _: KW_ONLY
    warning: str = ""
    """A caveat that is shown above the chart, on the page and in the files."""
    is_wide: bool = False
    """Whether it takes a whole row of the page. Other blocks share a row with a neighbor."""
    is_optional: bool = False
    """Whether the page omits it if its chart is a `Placeholder`."""
    is_shown: bool = True
    """False for a figure that the job lists as a file, but that would tell a reader nothing."""


@dataclass(frozen=True)
class Table:
    """A sortable table that can be exported, and searched if it is long."""

    title: str
    build_columns: Callable[[], list[Column]]
    _: KW_ONLY
    caption: str = ""
    noun: str = "rows"
    """The plural noun for its rows, as in "12 of 96 samples"."""
    filter_header: str = ""
    """The header of a text column whose values the reader can filter by."""
    key: str = ""
    """The URL parameter that holds the first cell of the selected row, such as "sample"."""
    build_details: Callable[[], list[Detail]] | None = None
    """Builds what is shown beside the table for each row, when it is selected. It needs `key`."""
    is_wide: bool = True

    @classmethod
    def from_rows(
        cls, title: str, rows: Sequence[dict[str, Any]], caption: str = "", is_wide: bool = True
    ) -> Self:
        """Create a small table from rows that are keyed by header. A cell may be a `Link`."""
        return cls(title, lambda: build_row_columns(rows), caption=caption, is_wide=is_wide)


@dataclass(frozen=True)
class Detail:
    """The content that belongs to one row of a table."""

    title: str
    findings: Sequence[str] = ()
    blocks: Sequence[FigureSpec | Table] = ()


@dataclass(frozen=True)
class View:
    """A table whose details the browser computes from a study's expression values."""

    name: Literal["gene", "set"]
    """A key of `VIEWS` in blocks.js, and the URL parameter that holds its selected row."""
    experiment_key: str
    """The key of the study's samples, values and set members in `Page.shared_data`."""
    test_key: str
    """The key of the statistics of its contrast or term there."""


type Block = FigureSpec | Table | View


class Metric(NamedTuple):
    """A key figure, such as ("1,204", "differential genes")."""

    value: str
    label: str


@dataclass(frozen=True)
class Section:
    """One entry of the navigation. The browser shows one section at a time."""

    title: str
    findings: Sequence[str] = ()
    """The sentences that open it."""
    blocks: Sequence[Block] = ()
    _: KW_ONLY
    alerts: Sequence[str] = ()
    """Problems that may invalidate the findings, shown above them."""
    warnings: Sequence[str] = ()
    """Doubts, shown prominently below the findings."""
    notes: Sequence[str] = ()
    """Lesser remarks, in a list that is collapsed. The first section gets the job's other ones."""
    metrics: Sequence[Metric] = ()
    group: str = ""
    """The contrast or level that it belongs to. The navigation has a list to select a group."""


@dataclass(frozen=True)
class Page:
    """The content of one report. Its methods and inputs form a last section."""

    title: str
    sections: Sequence[Section]
    methods: str
    """Paragraphs that are separated by blank lines, with citations from text/references.py."""
    _: KW_ONLY
    subtitle: str = ""
    """The datasets' names, which are on every saved figure. The default is the input's name."""
    shared_data: dict[str, Callable[[], dict[str, Any]]] = field(default_factory=dict)
    """The builders of the data that views use."""

    def find_figure(self, name: str) -> tuple[FigureSpec, Section]:
        """Return the figure `name` and the first section that has it, or raise `KeyError`."""
        for section in self.sections:
            for block in section.blocks:
                if isinstance(block, FigureSpec) and block.name == name:
                    return block, section
        raise KeyError(name)

    def list_unshown(self, warnings: list[str]) -> list[str]:
        """List the `warnings` that no section shows, even without a prefix such as "contrast: "."""
        shown = {
            text
            for section in self.sections
            for text in (*section.findings, *section.alerts, *section.warnings, *section.notes)
        }
        return [
            text
            for text in warnings
            if not any(text[prefix.end() :] in shown for prefix in re.finditer("^|: ", text))
        ]

    def describe_context(self, section: Section) -> str:
        """Return the line that identifies the analysis on the saved figures of `section`."""
        return " · ".join(filter(None, dict.fromkeys([section.group, self.title, self.subtitle])))
