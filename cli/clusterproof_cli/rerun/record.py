"""Read a job's result.json, and rebuild its request."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, Field, ValidationError

from clusterproof import __version__
from clusterproof.comparison.request import ComparisonRequest
from clusterproof.errors import InputError, format_validation_errors
from clusterproof.jobs.request import JobRequest
from clusterproof.jobs.validation import accepts_list
from clusterproof.kinds import REQUESTS

# `JobRequest.get_input_title` numbers the items of these list fields from 1.
NUMBERED_TITLE = re.compile(r"(dataset|labels_dataset|labels)([1-9]\d{0,2})")


class RecordedInput(BaseModel):
    """An entry of `inputs` in result.json."""

    field: str
    name: str
    sha256: str
    release: str | None = None
    """The release of a built-in collection."""
    version: int | None = None
    """The version of a classifier or a collection that a service has saved."""


class JobRecord(BaseModel):
    """The part of result.json that identifies a job."""

    format: Literal[1]
    kind: str
    parameters: dict[str, Any]
    decisions: dict[str, Any]
    inputs: list[RecordedInput] = Field(fail_fast=True)
    artifacts: list[str]
    versions: dict[str, str]

    @classmethod
    def from_file(cls, path: Path) -> Self:
        """Read the result.json at `path`, or raise InputError."""
        try:
            record = cls.model_validate_json(path.read_bytes())
        except OSError as error:
            raise InputError(
                f"{path} cannot be read: {error.strerror}; pass the output directory of a job"
            ) from None
        except ValidationError as error:
            detail = format_validation_errors(error.errors())
            raise InputError(f"{path} is not the result of a finished job: {detail}") from None
        if record.kind not in REQUESTS:
            raise InputError(f'{path} has the kind "{record.kind}"; upgrade clusterproof')
        return record

    def build_request(
        self, resolve_input: Callable[[RecordedInput], object], label_columns: list[str]
    ) -> JobRequest:
        """Rebuild the job's request.

        Args:
            resolve_input: Returns the request's source for an entry of `inputs`.
            label_columns: The option `labels` of a comparison that did not record it.

        Raises:
            InputError: The record is incomplete, or this release does not accept its parameters.
        """
        kind = REQUESTS[self.kind]
        fields = ({"labels": label_columns} if label_columns else {}) | self.parameters
        dataset_count = sum(bool(re.match(r"dataset\d", entry.field)) for entry in self.inputs)
        for entry in self.inputs:
            name, source = entry.field, resolve_input(entry)
            if match := NUMBERED_TITLE.fullmatch(name):
                name, index = "datasets" if match[1] == "dataset" else "labels", int(match[2]) - 1
                # A dataset without labels has no entry, so its item stays None.
                items = [*fields.get(name, [])]
                items += [None] * (max(index + 1, dataset_count) - len(items))
                items[index] = source
                fields[name] = items
            elif name in kind.model_fields and accepts_list(kind.model_fields[name].annotation):
                fields[name] = [*fields.get(name, []), source]
            else:
                fields[name] = source
        try:
            request = kind.checked(**fields)
        except InputError as error:
            raise InputError(
                f"clusterproof {__version__} cannot rebuild the request of this result, which is "
                f"from {self.versions.get('clusterproof')}: {error}"
            ) from None
        if isinstance(request, ComparisonRequest):
            self._validate_label_columns(request)
        return request

    def list_version_changes(self, other: JobRecord) -> list[str]:
        """Describe each library and built-in collection whose version differs in `other`."""
        old, new = self._get_versions(), other._get_versions()
        return [
            f"{name} was {old.get(name, 'not used')} and is now {new.get(name, 'not used')}"
            for name in old | new
            if old.get(name) != new.get(name)
        ]

    def _get_versions(self) -> dict[str, str]:
        return self.versions | {
            entry.name: f"{entry.release} (SHA-256 {entry.sha256[:12]})"
            for entry in self.inputs
            if entry.release
        }

    def _validate_label_columns(self, request: ComparisonRequest) -> None:
        """Reject a comparison that would cluster a dataset which originally had labels."""
        if not self.versions.get("clusterproof", "").startswith(("0.1.", "0.2.")):
            return
        if datasets := self.decisions.get("datasets"):
            were_clustered = [decisions["clustered"] for decisions in datasets.values()]
        else:
            were_clustered = [key in self.decisions["clustered"] for key in "ab"]
        for index, was_clustered in enumerate(were_clustered):
            if not was_clustered and request.get_label_source(index) is None:
                raise InputError(
                    f"dataset {index + 1} had its labels in a column, whose name release "
                    f"{self.versions['clusterproof']} did not record; pass it as --labels"
                )
