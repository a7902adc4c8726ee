"""Read a Seurat object of version 3 or later, with assays of class Assay or Assay5."""

from collections.abc import Callable
from functools import partial
from itertools import compress

import numpy as np
import pandas as pd
from scipy import sparse

from clusterproof.errors import InputError
from clusterproof.inputs.chunked_matrix import ChunkedMatrix, SparseRows
from clusterproof.inputs.formats.containers.bioconductor import read_embedding
from clusterproof.inputs.formats.containers.container import Container, Layer
from clusterproof.inputs.formats.containers.r_values import RValue

# In order of precedence. A split Assay5 has one layer per batch, such as `counts.1`.
STANDARD_LAYERS = ["counts", "data", "scale.data"]

# A genes × cells matrix, with its gene names and cell names.
type NamedMatrix = tuple[RValue, list[str], list[str]]


def open_seurat_object(value: RValue, name: str) -> Container:
    """Return the layers of every assay, as `ASSAY/LAYER`, with the cell table and the reductions.

    The default is the assay RNA, because the active assay is often batch-corrected. An assay's
    name selects its first layer, and a layer's name selects it in the default assay.
    """
    obs = value.get_slot("meta.data").read_frame()
    if "ident" not in obs and not (identities := value.get_slot("active.ident")).is_null:
        cells = identities.get_slot("names").read_names() or obs.index
        obs["ident"] = pd.Series(identities.read_column(), cells)
    assays = dict(value.get_slot("assays").elements)
    candidates = ["RNA", *value.get_slot("active.assay").read_names(), *assays]
    default_assay = next(filter(assays.__contains__, candidates), "RNA")
    layers: dict[str, Callable[[], Layer]] = {}
    aliases: dict[str, str] = {}
    for assay_name, assay in assays.items():
        for layer_name, slot_names in _group_layers(assay).items():
            key = f"{assay_name}/{layer_name}"
            layers[key] = partial(_read_layer, assay, slot_names, obs.index, f"{key} in {name}")
            aliases.setdefault(assay_name, key)
            if assay_name == default_assay:
                aliases.setdefault(layer_name, key)
    embeddings = {
        key: partial(read_embedding, reduction.get_slot("cell.embeddings"), key, name)
        for key, reduction in value.get_slot("reductions").elements
    }
    return Container(name, obs, layers, default_assay, embeddings, aliases, obs_name="meta.data")


def _group_layers(assay: RValue) -> dict[str, list[str]]:
    """Map each nonempty layer of `assay` to the names of the matrices that it is split into."""
    if "layers" not in assay.attributes:
        return {key: [key] for key in STANDARD_LAYERS if assay.get_slot(key).read_dimnames()[0]}
    names = [name for name, _ in assay.get_slot("layers").elements]
    groups = {
        key: [key] if key in names else [name for name in names if name.startswith(f"{key}.")]
        for key in STANDARD_LAYERS
    }
    groups |= {name: [name] for name in names if not any(name in g for g in groups.values())}
    return {key: group for key, group in groups.items() if group}


def _get_matrix(assay: RValue, layer_name: str) -> NamedMatrix:
    if "layers" not in assay.attributes:
        return assay.get_slot(layer_name), *assay.get_slot(layer_name).read_dimnames()

    def list_members(membership: RValue) -> list[str]:
        """List the rows of a LogMap, a logical names × layers matrix, that are in the layer."""
        names, layer_names = membership.read_dimnames()
        return list(compress(names, membership.read_array()[:, layer_names.index(layer_name)]))

    genes, cells = (list_members(assay.get_slot(slot)) for slot in ("features", "cells"))
    return assay.get_slot("layers").get_element(layer_name), genes, cells


def _read_layer(assay: RValue, layer_names: list[str], cells: pd.Index[str], name: str) -> Layer:
    """Join the matrices `layer_names` in the order of `cells`. Genes that one lacks are 0 in it."""
    parts = [_get_matrix(assay, layer_name) for layer_name in layer_names]
    genes = pd.Index([gene for _, part_genes, _ in parts for gene in part_genes], dtype=str)
    stored_cells = pd.Index([cell for _, _, part_cells in parts for cell in part_cells], dtype=str)
    if len(parts) == 1 and stored_cells.equals(cells):
        return parts[0][0].read_transposed_matrix(name), pd.DataFrame(index=genes)
    if not stored_cells.is_unique or not cells.isin(stored_cells).all():
        raise InputError(
            f"{name} does not have exactly one column for each of the {len(cells):,} cells; "
            "select another layer with the option layer, or subset the object to its cells"
        )
    genes, blocks = genes.unique(), []
    for matrix, part_genes, part_cells in parts:
        values = matrix.read_transposed_matrix(name)
        if values.shape != (len(part_cells), len(part_genes)):
            raise InputError(f"{name} is corrupt: its names do not match the shape {values.shape}")
        columns = genes.get_indexer(pd.Index(part_genes)).astype(np.int32)
        for chunk in map(SparseRows.from_chunk, values.iter_chunks()):
            blocks.append(chunk._replace(indices=columns[chunk.indices]).to_csr(len(genes)))
    joined = sparse.vstack(blocks, "csr")[stored_cells.get_indexer(cells)]
    return ChunkedMatrix.from_array(joined, name), pd.DataFrame(index=genes)
