"""Classify a column by its name. The patterns are case-insensitive and meant for `fullmatch`."""

import re


def _compile(pattern: str) -> re.Pattern[str]:
    """Compile a regular expression in which `~` stands for an optional word separator."""
    return re.compile(pattern.replace("~", "[ ._-]?"), re.IGNORECASE)


SAMPLE_COLUMN = _compile("samples?~(id|name)?")
CONDITION_COLUMN = _compile("condition|group|treatment")
REPLICATE_COLUMN = _compile("rep(licate)?")
ITEM_COLUMN = _compile("(item|cell|barcode|sample|transcript|gene)?~(id|name|index)?|obs_names")
LABEL_COLUMN = _compile("labels?|clusters?|cell~type")

NUMERIC_ID_COLUMN = _compile("(entrez|ncbi)~(gene)?~(ids?)?|gene~(ids?)?|id")
ROW_NUMBER_COLUMN = _compile(r"x|v1|no\.?|nr\.?|#|(row|index|rank)~(id|number)?|unnamed.*|\.+1")
TRANSCRIPT_COLUMN = _compile(".*(transcript|isoform).*|tx~(id|name)?|target~id")
GENE_COLUMN = _compile(
    "(gene|feature|hgnc)?~(symbol|name|id)s?|genes?|(ensembl|entrez|ncbi)~(gene)?~(ids?)?"
)
# Per-cell metrics of Seurat, scanpy and scater, which exported tables mix with the gene columns.
CELL_METRIC_COLUMN = _compile(
    r"n~(counts?|features?|genes?|umis?)([ ._-].*)?|(log1p|percent|pct|total|subsets)[ ._-].*"
    r"|detected|size~factors?|.*~(score|clusters?)|.*_snn_res\..*|leiden.*|louvain.*|batch"
    r"|(umap|tsne|harmony)~\d+|pc[ ._-]\d+"
)
LENGTH_COLUMN = _compile(r"(gene|exon(ic)?|transcript|tx)?~(length|width)~(\(?bp\)?)?")
EFFECTIVE_LENGTH_COLUMN = _compile("eff(ective)?~length")
COORDINATE_COLUMN = _compile("chr(om(osome)?)?|start|end|strand|eff(ective)?~length")
COUNT_COLUMN = _compile("(raw|read|est|expected|num|htseq)?~(counts?|reads)|raw~frags")
ABUNDANCE_COLUMN = _compile(r"(.*[ ._-])?(tpm|fpkm|rpkm|cpm)([ ._-].*)?|norm(ali[sz]ed)?~counts?")

# In order of precedence, for tables in which several columns identify the same gene sets.
SET_COLUMNS = [
    _compile("(gene)?~set~(name)?|gs~(name)?|(standard|signature|module)~name|signature|module"),
    _compile("((gene)?~set|term|pathway|go|go~term|gs|kegg|reactome)~(id|accession|acc)|go"),
    _compile("(term|pathway|go|go~term)~(name)?"),
]
# These columns identify a gene set in some tables, and a collection of sets in others.
AMBIGUOUS_SET_COLUMN = _compile("source|category|collection|group|cell~type|cluster")
MEMBER_COLUMN = _compile(
    "genes?~(symbol|name|id|stable~id)?s?|(hgnc|mgi)?~symbols?|targets?|members?"
    "|(ensembl|entrez|ncbi)~(gene)?~(id)?|external~gene~name"
)
ASSAY_COLUMN = _compile("(target|assay|detector|gene)~(name|symbol|id)?")
DESCRIPTION_COLUMN = _compile("(gs)?~description|name(_1006)?")

# The precedence of the measures that a file may have for each sample. Any other measure scores 1.
MEASURE_SCORES = [
    (_compile(r"(max)?~lfq~intensity|(.*[ .])?pg~(maxlfq|quantity)|avg~signal|npx|c[tq]"), 32),
    (COUNT_COLUMN, 16),
    (_compile("values?|expr(ession)?|intensity|abundance|quantity|signal|quantified~value"), 16),
    (_compile("tpm"), 4),
    (ABUNDANCE_COLUMN, 2),
]

# These patterns match one word (see `split_words`) of a covariate name.
QUANTITY_WORD = _compile(
    "ages?|doses?|bmi|rin|pmi|ph|weight|height|mass|depth|reads|purity|score|percent|pct"
    "|conc(entration)?|temp(erature)?|duration|years|months|weeks|days|hours|minutes"
)
CATEGORY_WORD = _compile(
    "(donor|patient|subject|individual|participant|animal|mouse|pair|batch|block|plate|lane|run"
    "|line|clone|site|cent(er|re)|cohort|litter|cage|family|rep(licate)?|flowcell|chip|slide"
    "|kit|lot|pool|operator|experiment|group|strain)(e?s|id)?|id"
)


def separate_camel_case(name: str) -> str:
    """Insert a space at each change from lower to upper case, as in `donor ID` for `donorID`."""
    return re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)


def split_words(name: str) -> list[str]:
    """Split `name` into alphabetic words. `wild type` and `non-treated` each stay one word."""
    return re.findall(r"[^\W\d_]+", re.sub(r"(?i)\b(wild|non)[ ._-]", r"\1", name))


def format_column_number(index: int) -> str:
    """Return the name by which options refer to an unnamed column: `column 1` for index 0."""
    return f"column {index + 1}"


def is_set_column(name: str) -> bool:
    """Return whether a column with this name may hold gene set names."""
    patterns = [*SET_COLUMNS, AMBIGUOUS_SET_COLUMN]
    return name != "SET" and any(p.fullmatch(name) for p in patterns)  # SET is a gene symbol.


def is_numeric_id_column(name: str) -> bool:
    """Return whether numbers in a column with this name are gene IDs, such as Entrez IDs."""
    return NUMERIC_ID_COLUMN.fullmatch(name) is not None


def is_sample_candidate(name: str) -> bool:
    """Return whether a numeric column with this name may be a sample, and not gene metadata."""
    patterns = [NUMERIC_ID_COLUMN, LENGTH_COLUMN, COORDINATE_COLUMN]
    return bool(name) and not any(pattern.fullmatch(name) for pattern in patterns)
