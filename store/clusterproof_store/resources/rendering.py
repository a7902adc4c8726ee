"""Requests for reports, figures and workbooks, which workers render on first access.

Each file type is one additional leased step of a job that has succeeded.
"""

from clusterproof.jobs.output_directory import ARCHIVE, is_rendered, select_output_files
from clusterproof_store.errors import StorageError, build_redis_full_error
from clusterproof_store.steps import RenderStep, get_render_step
from clusterproof_store.store import Store


class RenderingError(Exception):
    """The job's tables exist, but a file could not be rendered from them."""


def request_artifact(store: Store, job_id: str, name: str, artifacts: list[str]) -> bool:
    """Return whether the file `name` has been rendered, and enqueue its step if it has not.

    The archive requires the steps of all the job's `artifacts`.

    Raises:
        RenderingError: The last attempt failed. The next call retries the step.
        StorageError: Redis is full, or the job's owner is paused.
    """
    is_ready = True
    for step in _list_render_steps(artifacts) if name == ARCHIVE else [get_render_step(name)]:
        state, cause = store.transitions.request_rendering(job_id, step.name)
        if state == "redis_full":
            raise build_redis_full_error()
        if state == "paused":
            raise StorageError(f"{name} cannot be rendered yet: {cause}")
        if state == "failed":
            raise RenderingError(f"rendering {name} failed: {cause}")
        is_ready &= state == "done"
    return is_ready


def request_all_artifacts(store: Store, job_id: str, artifacts: list[str]) -> None:
    """Enqueue the render steps of all `artifacts`. A failed step is retried on download."""
    for step in _list_render_steps(artifacts):
        store.transitions.request_rendering(job_id, step.name)


def _list_render_steps(artifacts: list[str]) -> list[RenderStep]:
    """Return the steps in reverse name order, which starts with the slowest: the workbook."""
    names = filter(is_rendered, select_output_files(artifacts, report=True))
    return sorted(set(map(get_render_step, names)), reverse=True)
