"""The three types of step, parsed from the step names that Redis and Celery messages hold."""

from typing import NamedTuple

RENDER_PREFIX = "render-"


class StageStep(NamedTuple):
    """Step "2" merges the shard results of stage 2 and continues. Step "0" prepares the job."""

    stage_index: int


class ShardStep(NamedTuple):
    """Step "2.7" runs shard 7 of stage 2."""

    stage_index: int
    shard_index: int


class RenderStep(NamedTuple):
    """Step "render-png" renders one type of file for a job that has succeeded."""

    name: str


def parse_step(name: str) -> StageStep | ShardStep | RenderStep:
    """Parse a step name such as "0", "2.7" or "render-png"."""
    if name.startswith(RENDER_PREFIX):
        return RenderStep(name)
    stage, _, shard = name.partition(".")
    return ShardStep(int(stage), int(shard)) if shard else StageStep(int(stage))


def get_render_step(artifact: str) -> RenderStep:
    """Return the step that renders `artifact`. There is one for each file format."""
    return RenderStep(RENDER_PREFIX + artifact.rpartition(".")[2])
