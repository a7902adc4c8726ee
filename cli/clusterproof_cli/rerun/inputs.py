"""Find a recorded job's inputs by name and checksum, since result.json has no paths."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from clusterproof.errors import InputError, format_names
from clusterproof.inputs.sources import ASSIGNMENTS, File, InputResolver
from clusterproof_cli.rerun.record import RecordedInput

if TYPE_CHECKING:
    from clusterproof_cli.client import Client

JOB_ASSIGNMENTS = re.compile(rf"{re.escape(ASSIGNMENTS)} of job ([0-9a-f]{{32}})")


class InputFinder:
    """Finds inputs on the service of `client`, if any, and then in `search_paths`.

    Files on disk are attached to `resolver` under their recorded names.
    """

    def __init__(self, search_paths: Sequence[Path], client: Client | None) -> None:
        self.resolver = InputResolver()
        self._search_paths, self._client = search_paths, client
        self._files: dict[Path, File] = {}
        self._paths_by_name: dict[str, list[Path]] = defaultdict(list)
        self._unvisited_paths = self._walk_search_paths()

    def resolve_input(self, entry: RecordedInput) -> object:
        """Return the request's source for `entry`, or raise InputError."""
        if entry.release:
            return {"builtin": entry.name}
        if self._client and (source := self._find_on_service(self._client, entry)):
            return source
        name = ASSIGNMENTS if JOB_ASSIGNMENTS.fullmatch(entry.name) else entry.name
        for path in self._iter_candidates(name):
            with suppress(InputError):  # A directory of that name need not be an input.
                if (file := self._load_file(path)).sha256 == entry.sha256:
                    return self.resolver.resolve_table(replace(file, name=entry.name))
        raise InputError(self._describe_missing_input(entry, name))

    @cached_property
    def _upload_ids(self) -> dict[tuple[str, str], str]:
        uploads = self._client.files() if self._client else []
        return {(upload.name, upload.sha256): upload.id for upload in uploads}

    def _find_on_service(self, client: Client, entry: RecordedInput) -> dict[str, object] | None:
        if match := JOB_ASSIGNMENTS.fullmatch(entry.name):
            with suppress(InputError):
                return {"job": client.job(match[1]).id}
        elif entry.version:
            name = entry.name.partition("@")[0]
            get_versions = (
                client.classifiers if entry.field == "classifier" else client.list_gene_sets
            )
            with suppress(InputError):
                versions = {saved.version: saved.sha256 for saved in get_versions(name)}
                if versions.get(entry.version) == entry.sha256:
                    return {"name": name, "version": entry.version}
        elif file_id := self._upload_ids.get((entry.name, entry.sha256)):
            return {"file": file_id}
        return None

    def _iter_candidates(self, name: str) -> Iterator[Path]:
        """Yield the paths that have `name`, and then the explicit files, which may be renamed."""
        yield from list(self._paths_by_name[name])
        for path in self._unvisited_paths:
            self._paths_by_name[path.name].append(path)
            if path.name == name:
                yield path
        yield from (path for path in self._search_paths if not path.is_dir())

    def _walk_search_paths(self) -> Iterator[Path]:
        """Yield each search path and what is below it, except in hidden directories."""
        for search_path in self._search_paths:
            yield search_path
            for parent, directories, files in search_path.walk():
                directories[:] = sorted(name for name in directories if not name.startswith("."))
                yield from (parent / name for name in [*files, *directories])

    def _load_file(self, path: Path) -> File:
        if path not in self._files:
            file = File.at(path)
            self._files[path] = replace(file, sha256=file.compute_checksum())
        return self._files[path]

    def _describe_missing_input(self, entry: RecordedInput, name: str) -> str:
        description = f'input "{entry.name}" ({entry.field}, SHA-256 {entry.sha256})'
        if paths := self._paths_by_name[name]:
            return (
                f"{description} differs from {format_names(map(str, paths), max_length=500)}; "
                "pass the original file as --inputs"
            )
        if entry.name == entry.field:
            return (
                f"{description} was inline data or a Python object, not a file; repeat the call, "
                "or pass --server if a client uploaded it"
            )
        locations = format_names(map(str, self._search_paths), max_length=500)
        remedy = "pass the file or its directory as --inputs"
        if entry.version:
            remedy = "pass the service that saved it as --server, or the file as --inputs"
        return f"{description} is not in {locations}; {remedy}"
