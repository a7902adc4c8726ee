"""Load each dataset with its labels, as items × features."""

from dataclasses import dataclass, replace

import numpy as np

from clusterproof.cells.loading.feature_names import expand_compound_ids
from clusterproof.cells.loading.orientation import RawDataset, is_transposed
from clusterproof.comparison.orientation import infer_pair_orientation
from clusterproof.comparison.request import ComparisonRequest
from clusterproof.errors import InputError
from clusterproof.genes.id_map import IdMap
from clusterproof.inputs.bulk.orientation import transpose_table
from clusterproof.inputs.datasets.item_table import read_items
from clusterproof.inputs.datasets.labels import join_labels
from clusterproof.inputs.datasets.loader import load_items
from clusterproof.inputs.formats.read_options import ReadOptions
from clusterproof.inputs.item_matrix import ItemMatrix
from clusterproof.inputs.sources import Attachments
from clusterproof.inputs.table_loader import load_table
from clusterproof.inputs.tabular.table import Table
from clusterproof.jobs.diagnostics import Diagnostics


@dataclass(frozen=True)
class DatasetLoader:
    request: ComparisonRequest
    attachments: Attachments
    diagnostics: Diagnostics

    def load_pair(self, id_map: IdMap | None) -> list[ItemMatrix]:
        """Load A and B together, so that their shared features can determine their orientation."""
        datasets = [self._load_raw(index) for index in (0, 1)]
        orientations = [self.request.orientation_a, self.request.orientation_b]
        flags = infer_pair_orientation(datasets, orientations, id_map)
        self.diagnostics.decisions["features_in_rows"] = dict(zip("ab", flags, strict=True))
        matrices = [self._build_matrix(index, datasets[index], flags[index]) for index in (0, 1)]
        if any(matrix.is_embedding for matrix in matrices):
            validate_embeddings(matrices, self.diagnostics)
        return matrices

    def load_dataset(self, index: int) -> ItemMatrix:
        """Load the input at `index`, and infer its orientation without reference to the others."""
        dataset = self._load_raw(index)
        should_transpose = self.diagnostics.decisions["features_in_rows"] = is_transposed(dataset)
        return self._build_matrix(index, dataset, should_transpose)

    def _load_raw(self, index: int) -> RawDataset:
        request, attachments, diagnostics = self.request, self.attachments, self.diagnostics
        option_index = 0 if request.has_named_datasets else index
        labels = request.get_label_source(index)
        options = ReadOptions(
            "items",
            labels if isinstance(labels, str) else None,
            request.get_layer(option_index),
            request.rule in ("similarity", "markers") and not request.get_transform(option_index),
            dataset_column=request.dataset_column,
        )
        title = request.get_input_title("datasets", index)
        values = load_items(title, request.tables[index], options, attachments, diagnostics)
        if labels is None or isinstance(labels, str):
            return values, labels
        options = ReadOptions("annotations", request.get_label_column(index))
        title = request.get_input_title("labels", index)
        return values, load_table(title, labels, options, attachments, diagnostics)

    def _build_matrix(self, index: int, dataset: RawDataset, should_transpose: bool) -> ItemMatrix:
        request, (matrix, labels) = self.request, dataset
        option = f"labels_{'ab'[index]}" if request.labels_a or request.labels_b else "labels"
        label_column = labels if isinstance(labels, str) else None
        if isinstance(matrix, Table):
            table = transpose_table(matrix) if should_transpose else matrix
            matrix = read_items(table, label_column, option, request.dataset_column)
        if label_column and matrix.labels is None:
            raise InputError(
                f'{matrix.name} has no column "{label_column}": a Cell Ranger matrix has no '
                f"labels. Set {option} to a file of barcodes and labels, or omit it"
            )
        if isinstance(labels, Table):
            column = request.get_label_column(index)
            matrix = join_labels(matrix, labels, column, self.diagnostics)
        return replace(matrix, id_columns=expand_compound_ids(matrix.id_columns))


def validate_embeddings(matrices: list[ItemMatrix], diagnostics: Diagnostics) -> None:
    """Reject embeddings that were fitted separately: their mean is 0 within each dataset."""
    tables = [matrix.values.to_dense(np.arange(len(matrix.features))) for matrix in matrices]
    names = " and ".join(matrix.name for matrix in matrices)
    if len(tables) == 2 and np.array_equal(tables[0], tables[1]):
        return
    names += " and the other datasets" * (len(tables) == 1)
    if all(len(table) and (np.abs(table.mean(0)) < 1e-3 * table.std(0)).all() for table in tables):
        raise InputError(
            f"the embeddings of {names} were each fitted on their own, so their axes do not "
            "correspond. Omit the option layer, or set it to a joint embedding"
        )
    diagnostics.warnings.append(f"The embedding must have been made of {names} together.")
