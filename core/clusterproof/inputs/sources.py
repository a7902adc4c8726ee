"""The source types by which a request refers to its inputs, and the files behind them."""

import hashlib
import io
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from threading import Event
from typing import IO, TYPE_CHECKING, Annotated, Any, Literal, Self, get_args

from pydantic import Discriminator, Field, StrictBool, Tag, model_validator

from clusterproof import limits
from clusterproof.errors import InputError
from clusterproof.inputs.count_files import list_input_files, zip_directory
from clusterproof.inputs.saved_sources import SAVED_NAME_PATTERN, KeptClassifier, SavedCollection
from clusterproof.jobs.request import FileSource, Source

if TYPE_CHECKING:
    import pandas as pd

Organism = Literal["human", "mouse", "rat", "zebrafish", "fly", "worm", "yeast"]
Scale = Literal["counts", "linear", "log"]
Orientation = Literal["samples_in_columns", "samples_in_rows"]
SetFormat = Literal["gmt", "gmx", "table"]
BuiltinName = Literal["go", "hallmark", "reactome", "go-human"]
# go-human is another name of go, which requests accept and listings omit.
BUILTIN_NAMES = tuple(name for name in get_args(BuiltinName) if name != "go-human")
TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".gz", ".xlsx", ".xls", ".rds")
GENE_SET_SUFFIXES = (*TABLE_SUFFIXES, ".gmt", ".gmx", ".grp", ".json", ".parquet", ".zip")
JOB_ID_PATTERN = r"^[0-9a-f]{32}$"
ASSIGNMENTS = "assignments.csv"
HDF5_MAGIC = b"\x89HDF"


class BuiltinSource(Source):
    builtin: BuiltinName


class JobAssignments(Source):
    job: str = Field(
        pattern=JOB_ID_PATTERN,
        description="The ID of an assessment or a comparison that succeeded.",
    )

    @property
    def attachment_key(self) -> str:
        """The key by which a service provides the job's assignments.csv as an attachment."""
        return f"{ASSIGNMENTS}/{self.job}"


class InlineSets(Source):
    sets: dict[str, list[str]] = Field(description="The gene IDs of each set, by set name.")


class InlineList(Source):
    ids: list[str] = Field(description="The gene IDs.")


class InlineTable(Source):
    index: list[str] = Field(description="The name of each row.")
    columns: list[str]
    data: list[list[float | str | StrictBool | None]] = Field(description="One list per row.")

    @model_validator(mode="after")
    def _validate_shape(self) -> Self:
        if len(self.data) != len(self.index):
            raise ValueError(f"data has {len(self.data)} rows, but index has {len(self.index)}")
        for name, row in zip(self.index, self.data, strict=True):
            if len(row) != (width := len(self.columns)):
                raise ValueError(f"row {name!r} has {len(row)} values for {width} columns")
        return self


def _build_discriminator(*keys: str) -> Discriminator:
    """Select a union member by its key, so that validation errors concern only that member."""

    def find_key(source: Any) -> str | None:
        if isinstance(source, str) and "column" in keys:
            return "column"
        fields = source.model_fields_set if isinstance(source, Source) else source
        return next((key for key in keys if isinstance(fields, dict | set) and key in fields), None)

    message = f"Input should be an object with the key {' or '.join(keys)}"
    message = message.replace(" or column", ", or a column name")
    return Discriminator(find_key, custom_error_type="source", custom_error_message=message)


_TaggedFile = Annotated[FileSource, Tag("file")]
_TaggedTable = Annotated[InlineTable, Tag("data")]
_TaggedColumn = Annotated[str, Field(min_length=1, max_length=500), Tag("column")]
TableSource = Annotated[_TaggedFile | _TaggedTable, _build_discriminator("file", "data")]
GenesSource = Annotated[
    _TaggedFile | _TaggedTable | Annotated[InlineList, Tag("ids")],
    _build_discriminator("file", "data", "ids"),
]
LabelSource = Annotated[
    _TaggedFile | _TaggedTable | _TaggedColumn, _build_discriminator("file", "data", "column")
]
AssignmentSource = Annotated[
    _TaggedFile | _TaggedTable | Annotated[JobAssignments, Tag("job")],
    _build_discriminator("file", "data", "job"),
]
ClassifierSource = Annotated[
    _TaggedFile | Annotated[KeptClassifier, Tag("name")], _build_discriminator("file", "name")
]
GeneSetSource = Annotated[
    _TaggedFile
    | Annotated[BuiltinSource, Tag("builtin")]
    | Annotated[InlineSets, Tag("sets")]
    | Annotated[SavedCollection, Tag("name")],
    _build_discriminator("file", "builtin", "sets", "name"),
]


@dataclass(frozen=True)
class File:
    """An input file. A file on disk is read lazily, since it may be larger than memory."""

    name: str
    content: bytes | Path | Callable[[], IO[bytes]]
    """The bytes, their path, or a function that opens a seekable stream of them."""
    sha256: str | None = None
    """The hexadecimal checksum, if already computed."""
    paths: tuple[Path, ...] = ()
    """The file's path on disk; for a directory, the paths of its input files."""
    role: limits.FileRole | None = None
    """Selects the limit on the unpacked size. If None, it is `MAX_UNPACKED_BYTES`."""

    @classmethod
    def at(cls, path: str | os.PathLike[str]) -> Self:
        """Create a File from a path. A directory becomes a zip archive of its count files.

        Raises:
            InputError: The path is unreadable or exceeds a size limit.
        """
        try:
            absolute_path = Path(path).absolute()
            name = os.fsencode(absolute_path.name).decode(errors="replace")
            if absolute_path.is_dir():
                return cls(name, zip_directory(Path(path)), paths=expand_input_path(absolute_path))
            with absolute_path.open("rb") as stream:
                if not absolute_path.is_file():  # A pipe can be read only once.
                    return cls(name, stream.read(limits.MAX_UNPACKED_BYTES + 1))
            size = absolute_path.stat().st_size
            limits.validate_count(limits.MAX_FILE_BYTES, size, "bytes", str(path))
            return cls(name, absolute_path, paths=(absolute_path,))
        except OSError as error:
            raise InputError(f"{path} cannot be read: {error.strerror}") from None

    def open(self) -> IO[bytes]:
        """Open a new binary stream at the start of the content."""
        if isinstance(self.content, bytes):
            return io.BytesIO(self.content)
        return self.content.open("rb") if isinstance(self.content, Path) else self.content()

    def starts_with(self, *signatures: bytes) -> bool:
        """Return whether the content starts with any of `signatures`."""
        with self.open() as stream:
            return stream.read(max(map(len, signatures))).startswith(signatures)

    def read(self) -> bytes:
        """Read the entire content, for formats that cannot be streamed."""
        with self.open() as stream:
            if (size := stream.seek(0, io.SEEK_END)) > limits.MAX_UNPACKED_BYTES:
                raise InputError(
                    f"{self.name} has {size:,} bytes; the limit for reading a file into memory "
                    f"is {limits.MAX_UNPACKED_BYTES:,}. Only .h5ad and .h5 files are read in chunks"
                )
            stream.seek(0)
            return stream.read()

    def compute_checksum(self) -> str:
        """Return the hexadecimal SHA-256 digest of the content."""
        return self._hash_content(Event())

    @contextmanager
    def start_checksum(self) -> Iterator[Future[str]]:
        """Compute the checksum on a thread. An error in the block abandons it, without waiting."""
        is_abandoned = Event()
        with ThreadPoolExecutor(1) as executor:
            checksum = executor.submit(self._hash_content, is_abandoned)
            try:
                yield checksum
            except BaseException:
                is_abandoned.set()
                raise

    def _hash_content(self, is_abandoned: Event) -> str:
        with self.open() as stream:
            chunks = iter(lambda: b"" if is_abandoned.is_set() else stream.read(2**20), b"")
            return self.sha256 or compute_sha256(chunks)


def expand_input_path(path: Path) -> tuple[Path, ...]:
    """Return the files that are read for `path`: itself, or a directory's input files."""
    return tuple(path / name for name in list_input_files(path)) if path.is_dir() else (path,)


def compute_sha256(chunks: Iterable[bytes | memoryview]) -> str:
    """Return the hexadecimal SHA-256 digest of the concatenated `chunks`."""
    digest = hashlib.sha256()
    for chunk in chunks:
        digest.update(chunk)
    return digest.hexdigest()


type Attachment = File | pd.DataFrame | Mapping[str, Iterable[str]]

# Maps each `FileSource.file` key of a request to its content.
type Attachments = Mapping[str, Attachment]


def list_input_paths(attachments: Attachments) -> tuple[Path, ...]:
    """List the paths on disk of all attached files."""
    files = (content for content in attachments.values() if isinstance(content, File))
    return tuple(path for file in files for path in file.paths)


def validate_collection_name(name: str) -> str:
    """Return `name`, or raise ValueError if the option `gene_sets` would read it otherwise."""
    if name in BUILTIN_NAMES:
        raise ValueError(f'"{name}" is the name of a built-in collection; use another')
    if name.lower().endswith(GENE_SET_SUFFIXES):
        raise ValueError(f'"{name}" would be read as the name of a file; remove its suffix')
    return name


class InputResolver:
    """Converts a local caller's paths and objects into request sources and their attachments."""

    def __init__(self) -> None:
        self.attachments: dict[str, Attachment] = {}

    def resolve_table(self, value: Any) -> FileSource:
        """Attach a path or an in-memory object, and return the source that refers to it."""
        key = str(len(self.attachments))
        self.attachments[key] = File.at(value) if isinstance(value, str | os.PathLike) else value
        return FileSource(file=key)

    def list_files(self) -> list[tuple[str, File]]:
        """List the (key, file) pairs to upload. Every attachment must have been a path."""
        files = [(key, file) for key, file in self.attachments.items() if isinstance(file, File)]
        assert len(files) == len(self.attachments)
        return files

    def resolve_optional(self, value: Any) -> FileSource | None:
        """Attach `value` unless it is None."""
        return None if value is None else self.resolve_table(value)

    def is_file(self, text: str) -> bool:
        """Return whether `text` is the path of an existing file."""
        return os.path.isfile(text)  # noqa: PTH113

    def resolve_labels(self, value: Any) -> FileSource | str | None:
        """Return a string that is not a path as a column name, and attach any other value."""
        if value is None or (isinstance(value, str) and not self._is_path(value, TABLE_SUFFIXES)):
            return value
        return self.resolve_table(value)

    def resolve_assignments(self, value: Any) -> FileSource | JobAssignments:
        """Parse a job's ID, or else attach `value`: for a directory, its assignments.csv."""
        if isinstance(value, str | os.PathLike) and Path(value).is_dir():
            return self.resolve_table(Path(value, ASSIGNMENTS))
        if isinstance(value, str) and re.match(JOB_ID_PATTERN, value) and not self.is_file(value):
            return JobAssignments(job=value)
        return self.resolve_table(value)

    def resolve_classifier(self, value: Any) -> FileSource | dict[str, str]:
        """Parse a string that is not a path as NAME or NAME@VERSION, and attach any other value."""
        return self._resolve_saved(value, (*TABLE_SUFFIXES, ".zip"))

    def resolve_gene_sets(self, value: Any) -> FileSource | BuiltinSource | dict[str, str]:
        """Return the built-in or saved collection that `value` names, or else attach `value`."""
        if isinstance(value, str) and value in get_args(BuiltinName):
            return BuiltinSource.model_validate({"builtin": value})
        return self._resolve_saved(value, GENE_SET_SUFFIXES)

    def _resolve_saved(self, value: Any, suffixes: tuple[str, ...]) -> FileSource | dict[str, str]:
        match = isinstance(value, str) and re.fullmatch(r"([^@/\\]+)(?:@(\d+))?", value)
        if not (match and re.match(SAVED_NAME_PATTERN, match[1])) or self._is_path(value, suffixes):
            return self.resolve_table(value)
        return {"name": match[1]} | ({"version": match[2]} if match[2] else {})

    def _is_path(self, text: str, suffixes: tuple[str, ...]) -> bool:
        return self.is_file(text) or text.lower().endswith(suffixes)
