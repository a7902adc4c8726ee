"""Load an experiment's matrix and sample sheet, whether they describe samples or single cells."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from clusterproof import limits
from clusterproof.errors import InputError
from clusterproof.expression.measurements import build_read_options
from clusterproof.expression.pseudobulk import detection
from clusterproof.expression.pseudobulk.annotations import join_sheet_to_cells
from clusterproof.expression.pseudobulk.cells import Cells, concatenate_files, has_counts
from clusterproof.expression.pseudobulk.summing import (
    build_samples,
    group_cells_by_sample,
    list_design_columns,
    sum_counts,
    unify_factor_spellings,
    validate_raw_counts,
)
from clusterproof.expression.request import SampleRequest
from clusterproof.expression.subjects.inference import MIN_CELL_COUNT
from clusterproof.inputs.bulk.loader import load_matrix_and_sheet
from clusterproof.inputs.bulk.sample_sheet import JoinedSamples, join_sheet
from clusterproof.inputs.datasets.loader import compute_matrix_checksum, open_items_file
from clusterproof.inputs.datasets.sample_files import list_sample_files
from clusterproof.inputs.formats.read_options import Metadata, ReadOptions
from clusterproof.inputs.item_matrix import ItemMatrix
from clusterproof.inputs.sources import Attachments, File
from clusterproof.inputs.table_loader import is_instance, load_table, record_source, wrap_table
from clusterproof.inputs.tabular.table import Table
from clusterproof.jobs.diagnostics import Diagnostics
from clusterproof.jobs.request import FileSource

if TYPE_CHECKING:
    from clusterproof.inputs.formats.containers.container import Container


def load_samples(
    request: SampleRequest, attachments: Attachments, diagnostics: Diagnostics
) -> JoinedSamples:
    """Load the matrix and the sheet of `request`, and join them. Single cells are summed.

    The matrix's attachment may also be the `JoinedSamples` of one stratum, which is returned.
    """
    loaded = ExperimentLoader(request, attachments, diagnostics).load()
    if isinstance(loaded, JoinedSamples):
        return loaded
    groups = group_cells_by_sample(loaded, request, diagnostics)
    return build_samples(loaded, groups, sum_counts(loaded.matrix, groups, request), request)


@dataclass(frozen=True)
class ExperimentLoader:
    """Opens a job's matrix once, and reads it either as samples or as single cells."""

    request: SampleRequest
    attachments: Attachments
    diagnostics: Diagnostics
    stratum_column: str | None = None
    """If set, all single cells are returned as such. Otherwise a table or a normalized matrix that
    is within the sample limit is read as samples, which `resolve_subjects` merges."""

    def load(self) -> Cells | JoinedSamples:
        """Return cells with raw counts and all annotations, or else the joined samples."""
        if isinstance(self._content, JoinedSamples):
            return self._content
        if self.request.independent_samples:
            return self._join_samples(None)
        if isinstance(cells := self.open_matrix(), Table):
            samples = self._join_samples(cells)
            if not (self.stratum_column and detection.are_samples_cells(samples, self.request)):
                return samples
            cells = Cells.from_samples(samples)
        elif sheet := self._sheet:
            self.diagnostics.sources.extend(self._sheet_diagnostics.sources)
            cells = join_sheet_to_cells(cells, sheet, self.request.sample_column, self.diagnostics)
        validate_raw_counts(cells, self.request)
        return unify_factor_spellings(cells, self.request, self.diagnostics)

    def open_matrix(self) -> Cells | Table:
        """Return the matrix as cells if it evidently has them, or else as a table."""
        content = self._content
        opened = (self._open_file if isinstance(content, File) else self._open_object)(content)
        return (self._read_table_cells(opened) or opened) if isinstance(opened, Table) else opened

    @cached_property
    def _content(self) -> Any:
        source = self.request.matrix
        return self.attachments[source.file] if isinstance(source, FileSource) else source

    @cached_property
    def _sheet_diagnostics(self) -> Diagnostics:
        return Diagnostics()

    @cached_property
    def _sheet(self) -> Table | None:
        if not (source := self.request.samples):
            return None
        options = ReadOptions("annotations", self.request.by)
        return load_table("samples", source, options, self.attachments, self._sheet_diagnostics)

    @cached_property
    def _options(self) -> ReadOptions:
        """The matrix's options. The sheet's size bounds the memory that the analysis needs."""
        sheet = self._sheet
        max_samples = max(sheet.row_count, len(sheet.header)) if sheet else None
        return replace(build_read_options(self.request), max_samples=max_samples)

    def _join_samples(self, matrix: Table | None) -> JoinedSamples:
        request, diagnostics = self.request, self.diagnostics
        matrix, sheet = load_matrix_and_sheet(
            request.matrix,
            request.samples,
            request.by,
            build_read_options(request),
            request.orientation,
            request.id_column,
            self.attachments,
            diagnostics,
            matrix,
        )
        joined = join_sheet(sheet, matrix, diagnostics, request.sample_column, request.sheet_header)
        return JoinedSamples(matrix, joined)

    def _open_file(self, file: File) -> Cells | Table:
        with file.start_checksum() as checksum:
            loaded, metadata = self._read_file(file)
        record_source(self.diagnostics, "matrix", file.name, checksum.result(), metadata)
        return loaded

    def _read_file(self, file: File) -> tuple[Cells | Table, Metadata]:
        if files := list_sample_files(file):
            return self._concatenate(files, file.name), {"format": "cells", "files": list(files)}
        content, metadata = open_items_file(file, self._options)
        if isinstance(content, ItemMatrix):
            return Cells.from_matrix(content), metadata
        if not isinstance(content, pa.Table):
            metadata["layer"] = content.get_layer_key(self._options)
            if cells := self._read_container_cells(content):
                return cells, metadata
            content = content.read_table(self._options)
        return wrap_table(file.name, content, metadata), metadata

    def _open_object(self, content: Any) -> Cells | Table:
        cells = None
        if isinstance(content, Mapping):
            files = {name: partial(content.__getitem__, name) for name in content}
            cells = self._concatenate(files, "matrix")
        elif is_instance(content, "anndata", "AnnData"):
            cells = self._read_container_cells(_wrap_anndata(content, "matrix"))
        if cells is None:
            source = self.request.matrix
            return load_table("matrix", source, self._options, self.attachments, self.diagnostics)
        metadata = {"format": "h5ad", "layer": cells.matrix.layer}
        checksum = compute_matrix_checksum(cells.matrix)
        record_source(self.diagnostics, "matrix", "matrix", checksum, metadata)
        return cells

    def _read_container_cells(self, container: Container) -> Cells | None:
        if len(container.obs) < MIN_CELL_COUNT:
            return None
        matrix = container.read_items(self._options)
        is_large = len(container.obs) > limits.MAX_SAMPLES
        can_sum = bool(self.stratum_column) or has_counts(matrix.values)
        if is_large or (can_sum and detection.are_items_cells(matrix)):
            return Cells.from_container(container, matrix)
        return None

    def _read_table_cells(self, table: Table) -> Cells | None:
        columns = [*list_design_columns(self.request), self.request.replicate_of]
        names = [name for name in [*columns, self.stratum_column] if name]
        axis = detection.find_cell_axis(table, self._sheet, names, bool(self.stratum_column))
        if axis is None:
            return None
        return Cells.from_rows(table, names) if axis == "rows" else Cells.from_columns(table)

    def _concatenate(self, files: Mapping[str, Callable[[], Any]], name: str) -> Cells:
        def open_cells(sample: str) -> Cells:
            cells = self._open_sample(files[sample](), f"{sample} in {name}")
            validate_raw_counts(cells, self.request)
            return cells

        openers = {sample: partial(open_cells, sample) for sample in files}
        return concatenate_files(openers, name, self.diagnostics)

    def _open_sample(self, content: Any, name: str) -> Cells:
        """Open the cells of one sample: a file, or an AnnData object."""
        if isinstance(content, File):
            content, metadata = open_items_file(content, self._options)
        elif is_instance(content, "anndata", "AnnData"):
            content = _wrap_anndata(content, name)
        else:
            raise InputError(f"{name} must be AnnData or a path, not {type(content).__name__}")
        if isinstance(content, ItemMatrix):
            return Cells.from_matrix(content)
        if isinstance(content, pa.Table):
            table = wrap_table(name, content, metadata)
            return self._read_table_cells(table) or detection.orient_cell_table(table)
        return Cells.from_container(content, content.read_items(self._options))


def _wrap_anndata(data: Any, name: str) -> Container:
    from clusterproof.inputs.formats.containers.h5ad import wrap_anndata

    return wrap_anndata(data, name)
