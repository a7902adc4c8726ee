"""Rendering of a report, its figures or a workbook from a job's stored tables, in time slices."""

import json
import time
from collections import UserDict
from collections.abc import Iterator

import pyarrow as pa

from clusterproof.jobs.output import JobOutput
from clusterproof.jobs.output_directory import REPORT, RESULT_FILE, WORKBOOK
from clusterproof.kinds import build_report_page
from clusterproof_store.resources.artifacts import StoredTable, build_artifacts_key, get_artifact
from clusterproof_store.scheduling.leases import Lease
from clusterproof_store.steps import RenderStep, get_render_step
from clusterproof_store.storage.values import list_value_names

TIME_SLICE_SECONDS = 2


def render_artifacts(lease: Lease, step: RenderStep) -> None:
    """Render and store the files of `step`. After one time slice, requeue the step for the rest."""
    deadline, next_transition = time.monotonic() + TIME_SLICE_SECONDS, lease.finish_rendering
    with lease.create_writer(build_artifacts_key(lease.job_id)) as writer:
        for name, data, is_last in _render_missing_files(lease, step):
            writer.add(name, data)
            if not is_last and time.monotonic() > deadline:
                next_transition = lease.requeue_rendering
                break
    next_transition()


def _render_missing_files(lease: Lease, step: RenderStep) -> Iterator[tuple[str, bytes, bool]]:
    """Yield the name and content of each file, and whether it is the last file of the step."""
    from clusterproof.report.rendering import Renderer
    from clusterproof.report.workbook import render_workbook

    files = _RenderedFiles(lease)
    result = json.loads(files[RESULT_FILE])
    tables = [name.removesuffix(".csv") for name in result["artifacts"] if name.endswith(".csv")]
    if step == get_render_step(WORKBOOK):
        # The workbook reads only the first rows of a large table.
        stored = {name: StoredTable(lease.store, lease.job_id, f"{name}.csv") for name in tables}
        yield WORKBOOK, render_workbook(stored), True
        return
    output = JobOutput(result, _LazyTables(lease, tables))
    renderer = Renderer(output, build_report_page(output), files)
    names = [name for name in output.list_rendered_names() if get_render_step(name) == step]
    if REPORT in names:
        names = [*renderer.list_report_parts(), REPORT]
    for name in [name for name in names if name not in files]:
        yield name, renderer.render(name), name == names[-1]


class _RenderedFiles(UserDict[str, bytes]):
    """The files rendered in this time slice, with a fallback to the job's stored artifacts."""

    def __init__(self, lease: Lease) -> None:
        super().__init__()
        self._lease = lease
        self._stored_names = list_value_names(lease.store, build_artifacts_key(lease.job_id))

    def __contains__(self, name: object) -> bool:
        return name in self.data or name in self._stored_names

    def __missing__(self, name: str) -> bytes:
        return get_artifact(self._lease.store, self._lease.job_id, name).read()


class _LazyTables(UserDict[str, pa.Table]):
    """A job's stored tables, each of which is read on first access."""

    def __init__(self, lease: Lease, names: list[str]) -> None:
        self._lease, self.data = lease, dict.fromkeys(names)

    def __getitem__(self, name: str) -> pa.Table:
        if self.data[name] is None:
            table = StoredTable(self._lease.store, self._lease.job_id, f"{name}.csv")
            self.data[name] = table.read_all()
        return self.data[name]
