"""Convert the arguments of a library function to a request and its attachments."""

import os
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from clusterproof.errors import InputError
from clusterproof.inputs.sources import Attachments, File, InputResolver
from clusterproof.inputs.table_loader import is_instance
from clusterproof.inputs.tabular.conversion import format_cell
from clusterproof.jobs.output_directory import CLASSIFIER
from clusterproof.jobs.request import JobRequest
from clusterproof.kinds import REQUESTS
from clusterproof.library.results import FilePath, Result
from clusterproof.library.results.classification import TrainingResult

if TYPE_CHECKING:
    from anndata import AnnData

type Table = pd.DataFrame | pd.Series[Any] | AnnData | FilePath
"""A table in memory, or the path of a file or directory. `FilePath` is `str | os.PathLike[str]`."""
type Labels = pd.Series[Any] | pd.DataFrame | NDArray[Any] | pd.Categorical | FilePath | None
"""Labels that are joined by index or, for an array, by position. A string may name a column."""
type GeneSets = FilePath | Mapping[str, Iterable[str]]
"""One collection: a built-in name, a path, or each set's genes by its name."""
type Genes = pd.DataFrame | FilePath | Iterable[str | int]
"""A table of gene statistics or its path, a series of scores by gene, or a list of gene IDs."""
type Arguments = dict[str, Any]

# Labels of these types have no index, so they are matched by position.
POSITIONAL_TYPES = (np.ndarray, pd.Index, pd.api.extensions.ExtensionArray, list, tuple)
LABEL_COLUMN = "clusterproof label"


def build_request(kind: str, arguments: Arguments) -> tuple[JobRequest, Attachments]:
    """Build and validate a request.

    Args:
        kind: The job's key in `kinds.KINDS`.
        arguments: All arguments of the kind's library function, by parameter name.

    Returns:
        The request, and the files and objects that it refers to.
    """
    fields, resolver = REQUESTS[kind].model_fields, InputResolver()
    inputs = _INPUT_RESOLVERS[kind](arguments, resolver)
    options = {
        name: _normalize_option(name, value, fields[name].default)
        for name, value in arguments.items()
        if name in fields and name not in ("a", "b", *inputs) and value is not None
    }
    return REQUESTS[kind].checked(**options | inputs), resolver.attachments


def _normalize_option(name: str, value: Any, default: Any) -> Any:
    """Convert sequences to lists, class names to strings, and NumPy scalars to Python's."""
    if isinstance(default, list):
        value = [value] if isinstance(value, str) else list(value)
    if isinstance(value, list):
        return [_normalize_option(name, item, None) for item in value]
    if name in ("reference", "test", "classes", "exclude_samples", "keep_samples"):
        return format_cell(value)
    return value.item() if isinstance(value, np.generic) else value


def _resolve_matrix(arguments: Arguments, resolver: InputResolver) -> Arguments:
    matrix = arguments["matrix"]
    if isinstance(matrix, Mapping):  # The cells of each sample.
        matrix = {
            str(sample): File.at(cells) if isinstance(cells, str | os.PathLike) else cells
            for sample, cells in matrix.items()
        }
    return {
        "matrix": resolver.resolve_table(matrix),
        "id_map": resolver.resolve_optional(arguments["id_map"]),
    }


def _resolve_collections(gene_sets: Any, resolver: InputResolver) -> list[Any]:
    collections = gene_sets if isinstance(gene_sets, list | tuple) else [gene_sets]
    return list(map(resolver.resolve_gene_sets, collections))


def _resolve_experiment(arguments: Arguments, resolver: InputResolver) -> Arguments:
    inputs = _resolve_samples(arguments, resolver)
    return inputs | {"gene_sets": _resolve_collections(arguments["gene_sets"], resolver)}


def _resolve_samples(arguments: Arguments, resolver: InputResolver) -> Arguments:
    inputs, samples = _resolve_matrix(arguments, resolver), arguments["samples"]
    if isinstance(samples, POSITIONAL_TYPES):
        samples = _index_labels(samples, arguments["matrix"], "samples").rename("class")
    controls = arguments["control_genes"]
    if not isinstance(controls, str | os.PathLike | None):
        controls = File("control_genes", "\n".join(map(format_cell, controls)).encode())
    inputs["control_genes"] = resolver.resolve_optional(controls)
    return inputs | {"samples": resolver.resolve_optional(samples)}


def _resolve_study(arguments: Arguments, resolver: InputResolver) -> Arguments:
    inputs, labels = _resolve_experiment(arguments, resolver), arguments["labels"]
    if isinstance(labels, Result):
        labels = getattr(labels, "assignments", labels)
    if isinstance(labels, POSITIONAL_TYPES):
        labels = _index_labels(labels, arguments["matrix"], "labels")
    return inputs | {"labels": None if labels is None else resolver.resolve_assignments(labels)}


def _resolve_enrichment(arguments: Arguments, resolver: InputResolver) -> Arguments:
    def resolve_genes(value: Any) -> Any:
        # A series of floats has a score for each gene. Any other lists the genes.
        has_scores = isinstance(value, pd.Series) and value.dtype.kind == "f"
        if has_scores or isinstance(value, pd.DataFrame | str | os.PathLike | None):
            return resolver.resolve_optional(value)
        if isinstance(value, Mapping):
            return resolver.resolve_table(pd.Series(value))
        if not isinstance(value, Iterable) or is_instance(value, "anndata", "AnnData"):
            raise InputError(
                f"expected a data frame, a path or a list of genes, not {type(value).__name__}"
            )
        ids = [format_cell(gene) for gene in value if not pd.isna(gene)]
        return {"ids": sorted(ids) if isinstance(value, set | frozenset) else ids}

    return {
        "genes": resolve_genes(arguments["genes"]),
        "background": resolve_genes(arguments["background"]),
        "gene_sets": _resolve_collections(arguments["gene_sets"], resolver),
        "id_map": resolver.resolve_optional(arguments["id_map"]),
    }


def _resolve_classification(arguments: Arguments, resolver: InputResolver) -> Arguments:
    inputs, classifier = _resolve_matrix(arguments, resolver), arguments["classifier"]
    if isinstance(classifier, TrainingResult):
        classifier = classifier.classifier
    file = File(CLASSIFIER, classifier) if isinstance(classifier, bytes) else classifier
    return inputs | {"classifier": resolver.resolve_classifier(file)}


def _resolve_comparison(arguments: Arguments, resolver: InputResolver) -> Arguments:
    a, b, labels = arguments["a"], arguments["b"], arguments["labels"]
    inputs: Arguments = {}
    if isinstance(a, Mapping):
        a, inputs["names"] = list(a.values()), list(arguments["names"] or map(str, a))
    datasets = [*a] if isinstance(a, list | tuple) else [a]
    datasets += [*([] if b is None else [b]), *arguments["more"]]

    def resolve_labels(index: int, value: Any) -> Any:
        if not isinstance(value, POSITIONAL_TYPES) or index >= len(datasets):
            return resolver.resolve_labels(value)
        dataset = datasets[index]
        # A frame's index may be meaningless, so its labels are attached as a column.
        if isinstance(dataset, pd.DataFrame) and len(value) == len(dataset):
            datasets[index] = dataset.assign(**{LABEL_COLUMN: np.asarray(value)})
            return LABEL_COLUMN
        return resolver.resolve_labels(_index_labels(value, dataset, "labels"))

    if labels is not None and not isinstance(labels, list):
        labels = [labels] * (len(datasets) if isinstance(labels, POSITIONAL_TYPES) else 1)
    return inputs | {
        "labels": labels and [resolve_labels(*entry) for entry in enumerate(labels)],
        "labels_a": resolve_labels(0, arguments["labels_a"]),
        "labels_b": resolve_labels(1, arguments["labels_b"]),
        "datasets": list(map(resolver.resolve_table, datasets)),
        "id_map": resolver.resolve_optional(arguments["id_map"]),
    }


def _resolve_assessment(arguments: Arguments, resolver: InputResolver) -> Arguments:
    dataset, labels = arguments["dataset"], arguments["labels"]

    def resolve_labels(parameter: str, value: Any) -> Any:
        if isinstance(value, POSITIONAL_TYPES):
            value = _index_labels(value, dataset, parameter).rename(parameter)
        return resolver.resolve_labels(value)

    # A list with repeated values holds a label for each item, and not several sources of labels.
    if not isinstance(labels, list | tuple) or (
        all(map(np.isscalar, labels)) and len(set(labels)) < len(labels)
    ):
        labels = [] if labels is None else [labels]
    return {
        "dataset": resolver.resolve_table(dataset),
        "labels": [resolve_labels("labels", value) for value in labels],
        "batch": resolve_labels("batch", arguments["batch"]),
        "gene_sets": _resolve_collections(arguments["gene_sets"], resolver),
        "id_map": resolver.resolve_optional(arguments["id_map"]),
    }


def _index_labels(labels: Any, data: Any, parameter: str) -> pd.Series[Any]:
    """Return positional `labels` as a series indexed by the samples or items of `data`."""
    if isinstance(data, str | os.PathLike):
        raise InputError(f"{parameter}: for a file, pass a series that is indexed by name")
    is_anndata = is_instance(data, "anndata", "AnnData")
    for names in reversed([data.obs_names] if is_anndata else getattr(data, "axes", [])):
        if np.shape(labels) == (len(names),):
            return pd.Series(np.asarray(labels), names)
    shape = " × ".join(map(str, np.shape(data)))
    raise InputError(f"{parameter}: {np.size(labels):,} labels do not match data of shape {shape}")


_INPUT_RESOLVERS: dict[str, Callable[[Arguments, InputResolver], Arguments]] = {
    "segregation": _resolve_experiment,
    "study": _resolve_study,
    "training": _resolve_experiment,
    "classification": _resolve_classification,
    "comparison": _resolve_comparison,
    "qc": _resolve_samples,
    "assessment": _resolve_assessment,
    "enrichment": _resolve_enrichment,
    "calibration": lambda arguments, resolver: {},
}
