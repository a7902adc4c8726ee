"""List the other names and IDs of genes, by which a reader may search for them."""

from functools import cache

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from clusterproof.genes.builtin import HUMAN_IDS, get_builtin_path, load_gene_table
from clusterproof.inputs.sources import Organism


def list_synonyms(names: pa.Array, organism: Organism) -> pa.Array:
    """List each gene's current symbol, former symbols, Ensembl IDs and Entrez IDs.

    Args:
        names: Any of those names for each gene.
        organism: The organism whose names they are.

    Returns:
        For each of `names`, a string of names that are separated by spaces, or null if the gene
        is unknown.
    """
    lookup, synonyms = _load_synonyms(organism)
    genes = lookup["gene"].take(pc.index_in(names, lookup["id"].combine_chunks()))
    rows = pc.index_in(genes, synonyms["gene"].combine_chunks())
    return pc.binary_join(synonyms["id_list"].take(rows), " ").combine_chunks()


@cache
def _load_synonyms(organism: Organism) -> tuple[pa.Table, pa.Table]:
    """Load the `gene` of each `id`, with current symbols first, and the `id_list` of each gene."""
    if organism == "human":
        table = pq.ParquetFile(get_builtin_path(HUMAN_IDS)).read()
        kinds = ("symbol", "alias", "ensembl", "entrez")
        lookup = pa.concat_tables(table.filter(pc.equal(table["kind"], kind)) for kind in kinds)
    else:
        genes = load_gene_table(organism)
        genes = genes.filter(genes["symbol"].is_valid())
        symbols = genes["symbol"].unique()
        ids, keys = ([symbols, genes[name]] for name in ("id", "symbol"))
        lookup = pa.table({"id": pa.concat_arrays(ids), "gene": pa.concat_arrays(keys)})
    return lookup, lookup.group_by("gene", use_threads=False).aggregate([("id", "list")])
