"""Render the artifacts that derive from a job's tables, each on first request."""

from collections.abc import Iterator, MutableMapping
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial

from matplotlib.figure import Figure

from clusterproof.jobs.output import JobOutput
from clusterproof.jobs.output_directory import REPORT, WORKBOOK, Artifact, select_output_files
from clusterproof.report.content import Page
from clusterproof.report.document import list_part_names, render_html
from clusterproof.report.embedding import encode_blocks, serialize_data
from clusterproof.report.plotting.drawing import draw_chart, render_figure
from clusterproof.report.workbook import render_workbook


def draw_figure(page: Page, name: str) -> Figure:
    """Draw the figure `name` of `page` with matplotlib, under a heading that identifies it."""
    figure, section = page.find_figure(name)
    subtitles = [page.describe_context(section), figure.warning]
    return draw_chart(figure.build(), figure.title, subtitles)


class Renderer:
    """Renders and caches the report, the figures and the workbook of one job.

    Args:
        output: The job's output as stored.
        page: The report's content, from `build_report_page`.
        cache: Rendered files by name. A worker passes in the files that earlier steps stored.
    """

    def __init__(
        self, output: JobOutput, page: Page, cache: MutableMapping[str, bytes] | None = None
    ) -> None:
        self._output, self._page, self._parts = output, page, list_part_names(page)
        self._cache = {} if cache is None else cache
        names = output.list_rendered_names()
        self._figures = [name.removesuffix(".svg") for name in names if name.endswith(".svg")]

    def list_report_parts(self) -> list[str]:
        """List the files that can be rendered in separate steps before report.html."""
        return list(self._parts)

    def render_artifacts(
        self, alternate_figures: Future[dict[str, bytes]] | None = None
    ) -> Iterator[Artifact]:
        """Render every artifact that an output directory holds besides the tables.

        Args:
            alternate_figures: `render_alternate_figures`, running in another process.
        """
        with ThreadPoolExecutor(1) as executor:  # The workbook writer releases the GIL.
            workbook = executor.submit(self.render, WORKBOOK)
            self.render(REPORT)
            for name in self._figures[1::2] if alternate_figures else self._figures:
                self._render_figure(name, "svg", "png")
            workbook.result()
        # If the other process failed, `render` draws its figures in this process instead.
        if alternate_figures and not alternate_figures.exception():
            self._cache.update(alternate_figures.result())
        for name in select_output_files(self._output.list_rendered_names(), report=True):
            yield name, [self.render(name)]

    def render_alternate_figures(self) -> dict[str, bytes]:
        """Render the even-indexed figures, by file name. `render_artifacts` renders the rest."""
        for name in self._figures[::2]:
            self._render_figure(name, "svg", "png")
        return dict(self._cache)

    def render(self, name: str) -> bytes:
        """Return the contents of the artifact or report part `name`, rendering it if necessary."""
        if name not in self._cache:
            if name == REPORT:
                self._cache[name] = render_html(self._page, self._output.result, self.render)
            elif name == WORKBOOK:
                self._cache[name] = render_workbook(self._output.tables)
            elif name in self._parts:
                self._cache[name] = self._render_part(self._parts[name])
            else:
                self._render_figure(*name.rsplit(".", 1))
        return self._cache[name]

    def _render_part(self, key: int | str) -> bytes:
        if isinstance(key, str):
            return serialize_data(self._page.shared_data[key]())
        return serialize_data({"blocks": encode_blocks(self._page.sections[key].blocks)})

    def _render_figure(self, name: str, *formats: str) -> None:
        if missing := [suffix for suffix in formats if f"{name}.{suffix}" not in self._cache]:
            files = render_figure(partial(draw_figure, self._page, name), missing)
            self._cache.update(zip([f"{name}.{suffix}" for suffix in missing], files, strict=True))
