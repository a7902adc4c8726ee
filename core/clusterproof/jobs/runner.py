"""The loop that runs a job's stages, in the library and on workers."""

from collections.abc import Callable, Iterable
from typing import Any

from clusterproof.jobs.output import JobOutput
from clusterproof.jobs.stage import Stage

type ShardMap = Callable[[Callable[[int], Any], range], Iterable[Any]]


def run_stages(
    state: Stage[Any] | JobOutput,
    should_stop: Callable[[Stage[Any]], bool] = lambda stage: False,
    shard_map: ShardMap = map,
    on_progress: Callable[[str, float], None] = lambda stage_name, fraction: None,
) -> Stage[Any] | JobOutput:
    """Run consecutive stages.

    Args:
        state: The stage to start from. An output is returned unchanged.
        should_stop: Selects a stage to return without running it.
        shard_map: Applies `run_shard` to the shard indices in order, like `map`.
        on_progress: Receives the stage's name and the fraction of the job that is complete.

    Returns:
        The first stage that satisfies `should_stop`, or else the job's output.
    """
    while isinstance(state, Stage) and not should_stop(state):
        shard_count, (start, end) = state.shard_count, state.progress_range
        results: list[Any] = []
        on_progress(state.name, start)
        for result in (shard_map if shard_count > 1 else map)(state.run_shard, range(shard_count)):
            results.append(result)
            on_progress(state.name, start + (end - start) * len(results) / shard_count)
        state = state.finish(results)
    return state


def run_to_completion(state: Stage[Any] | JobOutput, **options: Any) -> JobOutput:
    """Run all stages from `state` with the `options` of `run_stages`, and return the output."""
    output = run_stages(state, **options)
    assert isinstance(output, JobOutput)
    return output
