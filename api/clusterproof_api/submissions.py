"""Request bodies for jobs and batches: each kind's request, plus the service's own fields."""

import json
import math
import operator
from collections.abc import Iterator
from functools import reduce
from itertools import product
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import ConfigDict, Field, ValidationError, create_model

from clusterproof.errors import InputError, format_validation_errors, truncate_text
from clusterproof.jobs.request import JobRequest, MetadataText
from clusterproof.jobs.validation import FailFastModel
from clusterproof.kinds import REQUESTS
from clusterproof_store.records import MAX_JOBS_PER_BATCH
from clusterproof_store.scheduling.submission import Submission

WEBHOOK_HELP = "Receives a signed POST on completion. The operator must have allowed its host."
WebhookUrl = Annotated[str, Field(min_length=1, max_length=2000)]

# Added to each kind's request. `exclude=True` omits them from the stored request.
SERVICE_FIELDS: dict[str, Any] = {
    "webhook": (WebhookUrl | None, Field(None, exclude=True, description=WEBHOOK_HELP)),
    "time_limit": (
        Annotated[int, Field(ge=1)] | None,
        Field(None, exclude=True, description="In seconds; capped at the service's limit."),
    ),
}

# The union of all request types with SERVICE_FIELDS. It is built dynamically, so mypy gets a stub.
if TYPE_CHECKING:

    class AnyRequest(JobRequest):
        webhook: str | None
        time_limit: int | None

else:
    AnyRequest = reduce(
        operator.or_,
        (
            create_model(kind.__name__, __base__=kind, __doc__=kind.__doc__, **SERVICE_FIELDS)
            for kind in REQUESTS.values()
        ),
    )


def build_submission(request: AnyRequest) -> Submission:
    return Submission(request, request.webhook, request.time_limit)


class BatchRequest(FailFastModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    jobs: list[Annotated[AnyRequest, Field(discriminator="kind")]] = Field(
        min_length=1, max_length=MAX_JOBS_PER_BATCH
    )
    sweep: dict[MetadataText, Annotated[list[Any], Field(min_length=1)]] = Field(
        default={},
        max_length=20,
        description="Values by field name. Each job runs with every combination.",
    )
    metadata: dict[MetadataText, MetadataText] = Field(default={}, max_length=50)
    webhook: WebhookUrl | None = Field(default=None, description=WEBHOOK_HELP)

    def iter_submissions(self) -> Iterator[Submission]:
        """Yield a submission for each job and each combination of the `sweep` values."""
        job_count = len(self.jobs) * math.prod(map(len, self.sweep.values()))
        if job_count > MAX_JOBS_PER_BATCH:
            raise InputError(f"sweep: {job_count:,} jobs exceed the limit, {MAX_JOBS_PER_BATCH:,}")
        if "metadata" in self.sweep:
            raise InputError("sweep: metadata cannot be swept; set it on each job instead")
        for index, job in enumerate(self.jobs):
            for values in product(*self.sweep.values()):
                changes = dict(zip(self.sweep, values, strict=True))
                yield build_submission(_apply_sweep(job, changes, index) if changes else job)


def _apply_sweep(request: AnyRequest, changes: dict[str, Any], index: int) -> AnyRequest:
    """Copy `request` with one combination of sweep values, and record them in its metadata."""
    labels = {
        f"sweep.{name}": truncate_text(value if isinstance(value, str) else json.dumps(value), 400)
        for name, value in changes.items()
    }
    set_fields = {name: value for name, value in request if name in request.model_fields_set}
    fields = set_fields | changes | {"metadata": request.metadata | labels}
    try:
        return request.model_validate(fields)
    except ValidationError as error:
        detail = format_validation_errors(error.errors())
        raise InputError(f"jobs.{index}, with {labels}: {detail}") from None
