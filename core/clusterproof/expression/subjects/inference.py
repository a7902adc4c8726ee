"""Infer which samples are not independent, because they come from one subject."""

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial
from typing import Literal

from clusterproof.errors import InputError
from clusterproof.expression.subjects import similarity
from clusterproof.inputs.bulk.sample_sheet import SampleSheet
from clusterproof.inputs.tabular.column_names import QUANTITY_WORD, separate_camel_case
from clusterproof.inputs.tabular.missing_values import MISSING_LABELS
from clusterproof.inputs.tabular.table import Table

# These patterns match a whole column name after `_normalize_name`.
ID_SUFFIX = r"( ?(ids?|identifier|name|no|nr|num|number|code|barcode|uuid))*"
SUBJECT_NAME = re.compile(
    r"(.* )?(donor|patient|subject|subj|individual|indiv|participant|person|volunteer|animal|mouse"
    rf"|mice|rat|pig|monkey|macaque|bio(logical)? ?rep(licate)?|(case|pt|pat) ?id)s?{ID_SUFFIX}"
)
CELL_LINE_NAME = re.compile(rf"(.* )?((cell)?line|clone){ID_SUFFIX}")
LIBRARY_NAME = re.compile(rf"((bio)?sample|orig ident|library|specimen){ID_SUFFIX}")
CELL_NAME = re.compile(rf"cells?{ID_SUFFIX}")
# A column with one of these words describes samples or subjects, and does not identify a subject.
ATTRIBUTE_WORD = re.compile(
    "(batch|block|plate|lane|run|flowcell|chip|slide|kit|lot|pool|operator|experiment|date|day"
    "|time(point)?|hour|week|month|year|visit|passage|site|cent(er|re)|lab|cohort|study|dataset"
    "|platform|instrument|protocol|sex|gender|strain|breed|background|genotype|population|race"
    "|ethnicity|ancestry|species|organism|tissue|organ|region|(cell|sub)?type|cluster|stage|grade"
    "|status|state|diagnosis|disease|outcome|response|phenotype|mutation|treatment|drug|diet"
    f"|condition|(sub)?group|(sub)?class|per)(e?s|id)?|{QUANTITY_WORD.pattern}"
)
MISSING_SUBJECTS = {*MISSING_LABELS, "-", "?", "unknown", "Unknown", "unassigned", "doublet"}
CELL_BARCODE = re.compile("[ACGT]{12}")
# With fewer samples, neither barcodes nor zeros are taken as evidence of single cells.
MIN_CELL_COUNT = 40


@dataclass(frozen=True)
class Subjects:
    """A column of the sample sheet that identifies each sample's subject."""

    column: str
    labels: list[str]
    """One per sample; "" if the subject is unknown."""
    evidence: Literal["option", "name", "similarity"]


def has_single_cells(sheet: SampleSheet, matrix: Table) -> bool:
    """Return whether the samples are single cells, judged by their names or their dropouts."""
    if len(sheet.rows) < MIN_CELL_COUNT:
        return False
    barcode_count = sum(CELL_BARCODE.search(name) is not None for name in sheet.rows)
    return (
        barcode_count > len(sheet.rows) / 2
        or bool(CELL_NAME.fullmatch(_normalize_name(sheet.table.header[sheet.sample_column_index])))
        or similarity.has_dropouts(similarity.read_gene_subsample(sheet, matrix))
    )


def find_cell_subjects(sheet: SampleSheet, class_column: str, classes: list[str]) -> Subjects:
    """Find the column of subjects, or else of libraries, by which single cells are summed.

    Raises:
        InputError: No such column has two subjects in any class.
    """
    columns = _read_grouping_columns(sheet)
    for pattern in (SUBJECT_NAME, CELL_LINE_NAME, LIBRARY_NAME):
        for name, labels in columns.items():
            if (
                _matches_name(name, pattern)
                and max(_count_subjects(labels, classes), default=0) > 1
            ):
                return Subjects(name, labels, "name")
    raise InputError(
        f"the {len(classes):,} samples of {sheet.table.name} appear to be single cells, which are "
        f'not independent, and no column has several subjects per class of "{class_column}". Name '
        "the column of donors or libraries in the option replicate_of, or set the option "
        "independent_samples to test each as a sample"
    )


def find_nested_subjects(sheet: SampleSheet, matrix: Table, classes: list[str]) -> Subjects | None:
    """Find a column of subjects that are nested in the classes, by name or by similarity.

    Args:
        sheet: The sample sheet.
        matrix: The expression table, which is read only if no column has a subject's name.
        classes: Each sample's class; "" for a sample that is not analyzed.
    """
    columns = _read_grouping_columns(sheet)
    nested = {name: labels for name, labels in columns.items() if _is_nested(labels, classes)}
    names = sorted(nested, key=lambda name: len(set(nested[name])))
    if name := next((name for name in names if _matches_name(name, SUBJECT_NAME)), None):
        return Subjects(name, nested[name], "name")
    read_values = cache(partial(similarity.read_gene_subsample, sheet, matrix))
    factors = [labels for name, labels in columns.items() if _is_attribute(name)]
    # The finest column is tried first, because any union of subjects also has similar samples.
    for name in reversed(names):
        labels = nested[name]
        if _is_attribute(name) or sum(n > 1 for n in _count_subjects(labels, classes)) < 2:
            continue
        if _matches_name(name, CELL_LINE_NAME):
            return Subjects(name, labels, "name")
        # A few large groups are subtypes, and class × factor is a cell of a factorial design.
        is_fine = len(set(labels)) ** 2 >= len(labels)
        if not is_fine or any(_is_interaction(labels, classes, factor) for factor in factors):
            continue
        if similarity.has_similar_replicates(read_values(), labels, classes):
            return Subjects(name, labels, "similarity")
    return None


def find_repeated_subjects(sheet: SampleSheet) -> Subjects | None:
    """Find, by its name, a column of at least three subjects, whatever their samples' classes."""
    columns = _read_grouping_columns(sheet)
    for pattern in (SUBJECT_NAME, CELL_LINE_NAME):
        for name, labels in columns.items():
            if _matches_name(name, pattern) and len(set(labels) - {""}) >= 3:
                return Subjects(name, labels, "name")
    return None


def is_one_subject_per_class(labels: list[str], classes: list[str]) -> bool:
    """Return whether the subjects `labels` only rename the `classes`."""
    return set(_count_subjects(labels, classes)) == {1}


def _read_grouping_columns(sheet: SampleSheet) -> dict[str, list[str]]:
    """Read the columns in which some label occurs twice, with "" for a missing label."""
    columns = {}
    for name in map(sheet.table.get_column_name, sheet.table.column_indices):
        with suppress(InputError):  # A column that differs between a sample's lanes is skipped.
            cells = sheet.read_column(name, "replicate_of")
            labels = ["" if cell in MISSING_SUBJECTS else cell for cell in cells]
            if max(Counter(filter(None, labels)).values(), default=0) > 1:
                columns[name] = labels
    return columns


def _normalize_name(name: str) -> str:
    """Return lowercase words: `donor id` for `DonorID`, `donor_id:ch1` or `[donor id]`."""
    words = re.findall(r"[^\W\d_]+", separate_camel_case(name).lower())
    return " ".join(words).removesuffix(" ch")


def _is_attribute(name: str) -> bool:
    return any(map(ATTRIBUTE_WORD.fullmatch, _normalize_name(name).split()))


def _matches_name(name: str, pattern: re.Pattern[str]) -> bool:
    """Match `name`, excluding `age of donor` but not `study subject id`."""
    words = _normalize_name(name)
    return bool(pattern.fullmatch(words)) and (words.endswith("id") or not _is_attribute(name))


def _count_subjects(labels: Sequence[str], classes: Sequence[str]) -> list[int]:
    """Count the distinct subjects of each class."""
    pairs = {pair for pair in zip(labels, classes, strict=True) if all(pair)}
    return list(Counter(name for _, name in pairs).values())


def _is_nested(labels: list[str], classes: list[str]) -> bool:
    """Return whether most of the subjects that have several samples lie in a single class."""
    pairs = [pair for pair in zip(labels, classes, strict=True) if all(pair)]
    class_counts = Counter(label for label, _ in set(pairs))
    repeated = [label for label, size in Counter(label for label, _ in pairs).items() if size > 1]
    return sum(class_counts[label] == 1 for label in repeated) > len(repeated) / 2


def _is_interaction(labels: list[str], classes: list[str], factor: list[str]) -> bool:
    """Return whether `labels` are the combinations of `classes` and a fully crossed `factor`."""
    rows = {row for row in zip(labels, classes, factor, strict=True) if row[1]}
    label_count, class_count, level_count = (len(set(column)) for column in zip(*rows, strict=True))
    return label_count == class_count * level_count == len(rows) == len({row[1:] for row in rows})
