"""Build the built-in hallmark and reactome collections, and the table of orthologs.

    micromamba create -p ENV -c conda-forge r-msigdbr=7.5.1 r-babelgene=22.9
    python scripts/build_msigdb.py ENV/bin/Rscript

Run build_go_human.py first: human genes get the symbols of its ID map. Only these two MSigDB
collections are read, which excludes the KEGG and BioCarta sets.
"""

import subprocess
import sys
from io import StringIO

import pandas as pd
import pyarrow.parquet as pq

from build_go_human import DATA_DIRECTORY, write_table

TAXA = {10090: "mouse", 10116: "rat", 7955: "zebrafish", 7227: "fly", 6239: "worm", 4932: "yeast"}
# Minimum number of HCOP databases that list an ortholog pair; also babelgene's default.
MIN_SUPPORT = 3
MSIGDB = "MSigDB 7.5.1 (Broad Institute, MIT and the University of California; CC BY 4.0)"
COLLECTIONS = {
    "hallmark": ("gs_cat == 'H'", f"{MSIGDB}; Liberzon et al. 2015"),
    "reactome": ("gs_subcat == 'CP:REACTOME'", f"Reactome, through {MSIGDB}"),
}


def evaluate_r(rscript: str, expression: str) -> pd.DataFrame:
    command = [rscript, "-e", f"write.csv({expression}, row.names = FALSE, na = '')"]
    text = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    return pd.read_csv(StringIO(text), dtype=str, keep_default_na=False)


def read_release_date(rscript: str, package: str) -> str:
    dates = evaluate_r(rscript, f"packageDescription('{package}')[['Date/Publication']]")
    return str(dates.iloc[0, 0])[:10]


def main(rscript: str) -> None:
    ids = pq.read_table(DATA_DIRECTORY / "human-ids.parquet").to_pandas().query("kind == 'symbol'")
    symbol_by_entrez = pd.Series(ids.id.to_numpy(), ids.gene.astype(str))
    for name, (condition, credit) in COLLECTIONS.items():
        members = evaluate_r(rscript, f"subset(msigdbr::msigdbr(), {condition})")
        members["symbol"] = members.entrez_gene.map(symbol_by_entrez).fillna(members.gene_symbol)
        sets = members.groupby(["gs_name", "gs_description"]).symbol.agg(lambda s: sorted(set(s)))
        columns: dict[str, object] = {
            "gene_set": sets.index.get_level_values(0).tolist(),
            "description": sets.index.get_level_values(1).tolist(),
            "genes": sets.tolist(),
        }
        write_table(f"{name}.parquet", columns, read_release_date(rscript, "msigdbr"), credit)

    pairs = evaluate_r(rscript, "babelgene:::orthologs_df")
    pairs["organism"] = pairs.taxon_id.astype(int).map(TAXA)
    pairs["support"] = pairs.support_n.astype("int8")
    pairs["human"] = pairs.human_entrez.map(symbol_by_entrez).fillna(pairs.human_symbol)
    # Genes without a supported ortholog are retained, so that their ID types can be converted.
    pairs["human"] = pairs.human.where(pairs.support >= MIN_SUPPORT, "")
    pairs["symbol"] = pairs.symbol.where(pairs.symbol != "", pairs.ensembl)
    column_names = ["organism", "symbol", "ensembl", "entrez", "human", "support"]
    pairs = pairs.loc[pairs.organism.notna() & (pairs.symbol != ""), column_names].drop_duplicates()
    pairs = pairs.sort_values(column_names)
    write_table(
        "orthologues.parquet",
        {name: pairs[name].to_numpy() for name in column_names},
        read_release_date(rscript, "babelgene"),
        "HGNC's Comparison of Orthology Predictions, through babelgene (Igor Dolgalev; MIT)",
    )


if __name__ == "__main__":
    main(sys.argv[1])
