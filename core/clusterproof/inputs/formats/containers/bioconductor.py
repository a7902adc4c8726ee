"""Read a SummarizedExperiment or one of its subclasses, an ExpressionSet or edgeR's DGEList.

The subclasses include DESeqDataSet and SingleCellExperiment. An .rds file does not store the
inheritance, so the objects are recognized by their slots.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import pandas as pd

from clusterproof.errors import InputError
from clusterproof.inputs.formats.containers import container
from clusterproof.inputs.formats.containers.container import Container, Layer
from clusterproof.inputs.formats.containers.r_values import RValue
from clusterproof.inputs.tabular.column_names import GENE_COLUMN

# In order of precedence. If there is none of them, the default is the first assay.
DEFAULT_ASSAYS = ["counts", "exprs"]


def open_bioconductor_object(value: RValue, name: str) -> Container | None:
    """Return the assays and the sample table of `value`, or None if it is of another class."""
    if {"assays", "colData"} <= value.attributes.keys():
        return _open_summarized_experiment(value, name)
    if {"assayData", "phenoData"} <= value.attributes.keys():
        assays = dict(value.get_slot("assayData").elements)
        samples, genes = value.get_slot("phenoData", "data"), value.get_slot("featureData", "data")
        return build_container(name, assays, samples.read_frame(), genes, [], "phenoData")
    if "DGEList" in value.classes:
        assays, samples = {"counts": value.get_element("counts")}, value.get_element("samples")
        genes = value.get_element("genes")
        return build_container(name, assays, samples.read_frame(), genes, [], "samples")
    return None


def build_container(
    name: str,
    assays: dict[str, RValue],
    obs: pd.DataFrame,
    genes: RValue,
    gene_names: list[str],
    obs_name: str,
) -> Container:
    """Build a container of genes × samples `assays`.

    Args:
        genes: The data frame of gene annotations, or NULL.
        gene_names: The row names of the assays, or [] to take them from each assay.
    """

    def read_layer(assay: RValue) -> Layer:
        values = assay.read_transposed_matrix(name)
        if names := gene_names or assay.read_dimnames()[0]:
            return values, genes.read_frame(names)
        var = pd.DataFrame() if genes.is_null else genes.read_frame()
        if not (id_column := next(filter(GENE_COLUMN.fullmatch, var.columns), None)):
            raise InputError(f"{name} has no gene names; set its rownames before saving")
        return values, var.set_index(id_column)

    layers = {key: partial(read_layer, assay) for key, assay in assays.items()}
    default = next(filter(assays.__contains__, [*DEFAULT_ASSAYS, *assays]), DEFAULT_ASSAYS[0])
    return Container(name, obs, layers, default, obs_name=obs_name)


def _open_summarized_experiment(value: RValue, name: str) -> Container:
    assays = dict(_get_assay_list(value.get_slot("assays")).get_slot("listData").elements)
    obs = value.get_slot("colData").read_frame()
    if isinstance(obs.index, pd.RangeIndex) and "Barcode" in obs:  # As DropletUtils writes it.
        obs = obs.set_index("Barcode")
    # A RangedSummarizedExperiment stores its row names and rowData in a GRanges or a GRangesList.
    ranges = value.get_slot("rowRanges")
    owners = [value, ranges.get_slot("ranges"), ranges.get_slot("partitioning")]
    gene_names = max((owner.get_slot("NAMES").read_names() for owner in owners), key=len)
    genes = (value if ranges.is_null else ranges).get_slot("elementMetadata")

    reductions = value.get_slot("int_colData", "listData").get_element("reducedDims")
    reductions = value.attributes.get("reducedDims", reductions).get_slot("listData")
    embeddings: dict[str, Callable[[], Layer]] = {
        key: partial(read_embedding, matrix, key, name) for key, matrix in reductions.elements
    }
    # tximeta's counts need the lengths only if they were not derived from abundances.
    scaling = value.get_slot("metadata").get_element("countsFromAbundance").read_names()
    length_assays = ["avgTxLength", "length"] if scaling == ["no"] else ["avgTxLength"]
    length_assay = next(filter(assays.__contains__, length_assays), None)
    length_layers = {"counts": length_assay} if length_assay else {}
    experiment = build_container(name, assays, obs, genes, gene_names, "colData")
    return replace(experiment, embeddings=embeddings, length_layers=length_layers)


def read_embedding(matrix: RValue, key: str, name: str) -> Layer:
    """Read the cells × axes `matrix` of the dimensionality reduction `key`."""
    array = matrix.read_frame() if "data.frame" in matrix.classes else matrix.read_array()
    return container.wrap_embedding(array, key, name)


def _get_assay_list(assays: RValue) -> RValue:
    """Return the SimpleList of assays. Before Bioconductor 3.10, it was in a reference class."""
    fields = dict(assays.get_slot(".xData").elements)
    return fields.get(".->data") or fields.get("data") or assays.get_slot("data")
