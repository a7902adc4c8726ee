"""The state that `clusterproof batch` stores in its output directory, so that it can resume."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4

from pydantic import BaseModel, Field, ValidationError

from clusterproof.errors import InputError

STATE_FILE, LOCK_FILE = ".batch.json", ".batch.lock"


class BatchState(BaseModel):
    format: int = 2
    run: str = Field(default_factory=lambda: uuid4().hex)
    """An ID in each job's metadata, by which a later invocation finds the jobs on the service."""
    fingerprints: dict[str, str | None] = Field(default={}, alias="folders")
    """By subdirectory, the fingerprint of its result's request; None while it is being written."""

    def write_file(self, output_directory: Path) -> None:
        staged = output_directory / f"{STATE_FILE}.new"
        staged.write_text(self.model_dump_json(by_alias=True))
        staged.replace(output_directory / STATE_FILE)


@contextmanager
def open_batch_state(output_directory: Path) -> Iterator[BatchState]:
    output_directory.mkdir(parents=True, exist_ok=True)
    with (output_directory / LOCK_FILE).open("a") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            state = BatchState.model_validate_json((output_directory / STATE_FILE).read_bytes())
        except BlockingIOError:
            raise InputError(
                f"another `clusterproof batch` is writing to {output_directory}"
            ) from None
        except FileNotFoundError:
            state = BatchState()
            state.write_file(output_directory)
        except ValidationError:
            raise InputError(
                f"{output_directory / STATE_FILE} is corrupt; delete it to restart the batch"
            ) from None
        yield state
