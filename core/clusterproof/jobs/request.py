"""The base classes of requests, from which the API schema and command options are generated."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Self

from pydantic import ConfigDict, Field, StringConstraints, ValidationError

from clusterproof.errors import InputError, format_validation_errors
from clusterproof.jobs.validation import FailFastModel, accepts_list, accepts_type

Name = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=500)]
Seed = Annotated[int, Field(ge=0, lt=2**53)]
MetadataText = Annotated[str, Field(max_length=500)]


class Source(FailFastModel):
    """The base class of inputs: inline data, or a reference to a file or a built-in resource."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        coerce_numbers_to_str=True,
        # Any length limit also makes pydantic reject strings that are not valid Unicode.
        str_max_length=10_000,
        ser_json_inf_nan="constants",
    )


class FileSource(Source):
    file: str = Field(min_length=1, max_length=4096, description="The id from POST /v1/files.")


class Options(FailFastModel):
    """A job's settings without its inputs. Stages carry them, and result.json records them."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        ser_json_inf_nan="constants",
    )

    @classmethod
    def from_request(cls, request: Self) -> Self:
        """Return the subset of the fields of `request` that this class declares."""
        return cls(**{name: getattr(request, name) for name in cls.model_fields})


class JobRequest(Options, ABC):
    """A kind's inputs and options. Each field is also an option of its command."""

    command: ClassVar[str]
    function_name: ClassVar[str] = ""
    """The name of the library's function, if it differs from `command`."""
    positional_fields: ClassVar[tuple[str, ...]]
    """The fields that the command takes as positional arguments."""
    hidden_fields: ClassVar[tuple[str, ...]] = ()
    """The fields that the command omits, because a positional argument covers them."""

    kind: str
    metadata: dict[MetadataText, MetadataText] = Field(
        default={}, max_length=50, description="Key-value labels by which a service filters jobs."
    )

    dry_run: bool = Field(
        default=False, description="Only validate the input, and report what was inferred."
    )

    @classmethod
    def get_function_name(cls) -> str:
        """Return the name of the library's function, and of the client's method."""
        return cls.function_name or cls.command

    @classmethod
    def checked(cls, **fields: object) -> Self:
        """Return a request with these `fields`, or raise InputError if any is invalid."""
        try:
            return cls.model_validate(fields)
        except ValidationError as error:
            raise InputError(format_validation_errors(error.errors())) from None

    @classmethod
    @abstractmethod
    def build_example(cls) -> Self:
        """Return a small request with inline data. The OpenAPI schema includes it."""

    @classmethod
    def build_warm_up_requests(cls) -> list[Self]:
        """Return requests that together call every kernel. A worker runs them at start-up."""
        return [cls.build_example()]

    @staticmethod
    @abstractmethod
    def build_headline(summary: dict[str, Any]) -> Headline:
        """Return the main findings to display, from the `summary` of result.json."""

    def estimate_min_seconds(self) -> float:
        """Return a lower bound on the single-core run time, from the options alone."""
        return 0

    def get_input_title(self, field: str, index: int) -> str:
        """Return the display name of the in-memory input at `index` in the request's `field`."""
        return field

    def get_column_inputs(self) -> dict[str, str | list[str | None]]:
        """Return the input fields that name columns, with None for each other item of a list."""
        columns: dict[str, str | list[str | None]] = {}
        for name, field in type(self).model_fields.items():
            value = getattr(self, name)
            items = value if isinstance(value, list) else [value]
            names = [item if isinstance(item, str) else None for item in items]
            if any(names) and accepts_type(field.annotation, FileSource):
                columns[name] = names if accepts_list(field.annotation) else value
        return columns

    def get_file_ids(self) -> set[str]:
        """Return the IDs of all files that the request refers to."""
        values = (item for _, value in self for item in (value if type(value) is list else [value]))
        return {value.file for value in values if isinstance(value, FileSource)}

    def with_file_ids(self, ids: Mapping[str, str]) -> Self:
        """Return a copy in which each file ID that is a key of `ids` is replaced by its value."""
        return self.replace_sources(
            FileSource, lambda source: FileSource(file=ids.get(source.file, source.file))
        )

    def replace_sources[S: Source](self, source_type: type[S], convert: Callable[[S], S]) -> Self:
        """Return a copy in which `convert` is applied to each input of `source_type`."""

        def replace_value(value: object) -> object:
            if type(value) is list:
                return [replace_value(item) for item in value]
            return convert(value) if isinstance(value, source_type) else value

        return self.model_copy(
            update={name: replace_value(getattr(self, name)) for name in self.model_fields_set}
        )


@dataclass(frozen=True)
class Headline:
    """A job's main findings, as sentences and a short table."""

    sentences: list[str]
    rows: list[dict[str, Any]]
