"""Run a job in this process. The numerical libraries load on the first call, not on import."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from clusterproof.errors import InputError
from clusterproof.inputs.memory import convert_memory_errors
from clusterproof.inputs.sources import Attachments, list_input_paths
from clusterproof.jobs.request import JobRequest
from clusterproof.kinds import REQUESTS, prepare_job
from clusterproof.numerics.cores import count_usable_cores

if TYPE_CHECKING:
    from clusterproof.jobs.output import JobOutput
    from clusterproof.library.results import Result


def run_job(
    request: JobRequest,
    attachments: Attachments,
    threads: int | None = None,
    on_progress: Callable[[str, float], None] = lambda stage_name, fraction: None,
) -> JobOutput:
    """Run all stages of a job.

    Args:
        request: The job's inputs and options.
        attachments: The files and objects that the request refers to, by file ID.
        threads: How many shards to run concurrently. By default, one per core.
        on_progress: Receives the stage's name and the fraction of the job that is complete.

    Returns:
        The job's output, with the paths of its input files.
    """
    from clusterproof.jobs.runner import run_to_completion
    from clusterproof.numerics.blas import limit_blas_threads

    if threads is not None and threads < 1:
        raise InputError(f"threads: must be at least 1, not {threads}")
    thread_count = threads or count_usable_cores()
    with convert_memory_errors(), limit_blas_threads(), ThreadPoolExecutor(thread_count) as pool:
        stage = prepare_job(request, attachments)
        output = run_to_completion(stage, shard_map=pool.map, on_progress=on_progress)
    return replace(output, input_paths=list_input_paths(attachments))


def run_analysis(kind: str, /, **arguments: Any) -> Result:
    """Run a job of `kind` on the `arguments` of its library function, and return its result."""
    from clusterproof.library.arguments import build_request
    from clusterproof.library.result_kinds import build_result

    return build_result(run_job(*build_request(kind, arguments), arguments.get("threads")))


def iter_warm_up_requests() -> Iterator[JobRequest]:
    """Yield small requests that together call every kernel."""
    for request_class in REQUESTS.values():
        yield from request_class.build_warm_up_requests()


def warm_up_kernels() -> None:
    """Compile every kernel, or load it from the cache, so that the first job is not delayed."""
    for request in iter_warm_up_requests():
        run_job(request, {}, threads=1)
