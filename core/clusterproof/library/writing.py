"""Write a local job's files, optionally with a second process that renders half of the figures."""

import gc
import multiprocessing
import os
import signal
import threading
from collections.abc import Iterator
from concurrent.futures import BrokenExecutor, Executor, ProcessPoolExecutor
from contextlib import contextmanager, suppress
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from clusterproof.inputs.memory import convert_memory_errors
from clusterproof.jobs import output_directory
from clusterproof.kinds import build_report_page
from clusterproof.numerics.cores import count_usable_cores

if TYPE_CHECKING:
    from clusterproof.jobs.output import JobOutput
    from clusterproof.report.rendering import Renderer

# Above this size, copying the tables to another process takes longer than the time it saves.
MAX_COPIED_BYTES = 2**27


@convert_memory_errors()
def write_output(
    output: JobOutput,
    directory: Path,
    overwrite: bool,
    report: bool,
    threads: int | None = None,
    figure_pool: Executor | None = None,
) -> None:
    """Write a job's artifacts.

    Args:
        output: The finished job.
        directory: The output directory.
        overwrite: Whether existing files may be replaced.
        report: Whether to render the report, the figures and the workbook too.
        threads: How many files to write concurrently. By default, one per core.
        figure_pool: From `open_figure_pool`; it renders every second figure.
    """

    def render_report() -> Iterator[output_directory.Artifact]:
        figures = None
        if figure_pool and sum(table.nbytes for table in output.tables.values()) < MAX_COPIED_BYTES:
            with suppress(BrokenExecutor):
                figures = figure_pool.submit(_render_alternate_figures, output)
        return _create_renderer(output).render_artifacts(figures)

    names = output_directory.select_output_files(output.result["artifacts"], report)
    output_directory.validate_output_directory(directory, overwrite, names, output.input_paths)
    tables, threads = output.iter_artifacts, threads or count_usable_cores()
    if report:
        output_directory.write_with_report(directory, tables, render_report, overwrite, threads)
    else:
        output_directory.write_artifacts(directory, tables(), overwrite, threads)


@contextmanager
def open_figure_pool() -> Iterator[Executor]:
    """Start a process for rendering, because matplotlib holds the GIL.

    Enter the block before the job starts, so that the process imports its libraries meanwhile.
    """
    # Otherwise a module in the working directory could shadow the child's standard library.
    os.environ["PYTHONSAFEPATH"] = "1"
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        pool.submit(_initialize_process)
        try:
            yield pool
        finally:
            pool.kill_workers()


def _initialize_process() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    gc.set_threshold(50_000)
    for module in (
        "pandas",
        "clusterproof.report.rendering",
        "clusterproof.report.plotting.heatmap",
    ):
        import_module(module)


def _exit_with_parent() -> None:
    """Exit when the parent is killed. A pool's process would wait on its queue indefinitely."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _create_renderer(output: JobOutput) -> Renderer:
    from clusterproof.report.rendering import Renderer

    return Renderer(output, build_report_page(output))


def _render_alternate_figures(output: JobOutput) -> dict[str, bytes]:
    return _create_renderer(output).render_alternate_figures()
