"""Describe an experiment's model and every column of its sample sheet to the quality checks."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import compress

import numpy as np

from clusterproof.errors import InputError
from clusterproof.expression.covariates import MAX_DESIGN_LEVEL_COUNT, iter_covariate_terms
from clusterproof.expression.quantities import Quantities
from clusterproof.expression.request import ExperimentOptions
from clusterproof.expression.samples import Samples
from clusterproof.inputs.bulk.sample_sheet import SampleSheet
from clusterproof.inputs.tabular import column_names
from clusterproof.limits import MAX_MODEL_TERMS
from clusterproof.numerics.arrays import BoolArray
from clusterproof.quality.cohort import Design, SheetColumn

MAX_COLUMN_COUNT = 200
# A column with more levels per sample than this identifies samples, and does not group them.
MAX_LEVEL_FRACTION = 2 / 3


def build_design(
    samples: Samples,
    is_fitted: BoolArray,
    sheet: SampleSheet,
    groups: list[list[int]],
    options: ExperimentOptions,
) -> Design:
    """Build the annotations of the fitted samples.

    Args:
        samples: The units of analysis. `class_column` is "" if they have no classes.
        is_fitted: Mask of `samples`.
        sheet: The sample sheet.
        groups: For each of `samples`, the indices of its samples in `sheet`.
        options: The job's options.
    """
    labels, classes, blocks = list(compress(samples.classes, is_fitted)), None, None
    if samples.class_column:
        numbers = np.array(labels, float) if samples.is_class_continuous else None
        classes = SheetColumn(samples.class_column, labels, numbers, is_in_model=True)
    if block := options.block or samples.held_out_column:
        blocks = SheetColumn(block, list(compress(samples.blocks, is_fitted)), is_in_model=True)
    # A covariate that exceeds the limit is rejected when the job builds its model.
    terms = [
        terms
        for _, terms in iter_covariate_terms(samples, is_fitted, None)
        if terms.shape[1] <= MAX_MODEL_TERMS
    ]
    model_names = [samples.class_column, block or "", *samples.class_levels, *samples.covariates]
    columns = [
        column
        for name, cells in _iter_columns(sheet, samples, list(compress(groups, is_fitted)))
        if (column := _parse_column(name, cells, samples, model_names))
    ]
    return Design(
        list(compress(samples.names, is_fitted)),
        classes,
        blocks,
        np.hstack([np.empty((len(labels), 0)), *terms]),
        columns,
        has_formula=bool(getattr(options, "design", None)),
        is_factorial=bool(samples.class_levels),
    )


def _iter_columns(
    sheet: SampleSheet, samples: Samples, groups: list[list[int]]
) -> Iterator[tuple[str, list[str]]]:
    """Yield each column's name and one cell per group: "" if missing, or if the group disagrees."""
    for index in sheet.table.column_indices[:MAX_COLUMN_COUNT]:
        name = sheet.table.header[index]
        if index == sheet.sample_column_index or not name:
            continue
        with suppress(InputError):  # A column that differs between a sample's lanes is skipped.
            cells, missing = sheet.read_column(name, "covariates"), samples.get_missing_labels(name)
            values = [{cells[row] for row in rows}.difference(missing) for rows in groups]
            yield name, [each.pop() if len(each) == 1 else "" for each in values]


def _parse_column(
    name: str, cells: list[str], samples: Samples, model_names: list[str]
) -> SheetColumn | None:
    """Type the column `name`. The result is None if it is constant or identifies the samples."""
    levels, index = np.unique(cells, return_inverse=True)
    is_present = levels != ""
    if (level_count := is_present.sum()) < 2:
        return None
    is_in_model = name.casefold() in map(str.casefold, model_names)
    has_many_levels = level_count > MAX_LEVEL_FRACTION * is_present[index].sum()
    numbers = Quantities.from_cells(levels.tolist()).numbers
    if name in samples.covariates:
        is_continuous = name in samples.continuous_covariates
    elif name == samples.class_column:
        is_continuous = samples.is_class_continuous
    else:
        is_continuous = np.isnan(numbers[is_present]).mean() <= 0.2 and (
            has_many_levels or level_count > MAX_DESIGN_LEVEL_COUNT or _has_quantity_name(name)
        )
        is_continuous = is_continuous and not _is_identifier(name)
    if is_continuous:
        return SheetColumn(name, cells, numbers[index], is_in_model)
    if has_many_levels or level_count > MAX_MODEL_TERMS:
        return None
    return SheetColumn(name, cells, None, is_in_model)


def _has_quantity_name(name: str) -> bool:
    return any(map(column_names.QUANTITY_WORD.fullmatch, column_names.split_words(name)))


def _is_identifier(name: str) -> bool:
    """Return whether the numbers in a column with this name are labels, such as donor numbers."""
    words = column_names.split_words(column_names.separate_camel_case(name))
    patterns = [column_names.CATEGORY_WORD, column_names.SAMPLE_COLUMN]
    has_label_word = any(pattern.fullmatch(word) for pattern in patterns for word in words)
    is_row_number = column_names.ROW_NUMBER_COLUMN.fullmatch(name) is not None
    return is_row_number or (has_label_word and not _has_quantity_name(name))
