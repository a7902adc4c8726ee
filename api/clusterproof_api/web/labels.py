"""Optional UI labels and layout overrides for job kinds and request fields."""

from dataclasses import dataclass


@dataclass(frozen=True)
class KindLabels:
    title: str
    question: str
    summary: str = ""
    """What it needs or gives, for its card on the home page."""


@dataclass(frozen=True)
class FieldOverrides:
    """Overrides for one form field. Unset attributes are derived from the request's schema."""

    label: str | None = None
    help: str | None = None
    primary: bool | None = None
    """Whether it is shown outside "More options". Inputs and required fields are by default."""
    column_sources: tuple[str, ...] = ()
    """Input fields. The value is a column name in the first of them that is set."""
    class_field: str | None = None
    """A field that names a column. The value is a class in that column."""
    joins_sources: bool = False
    """Whether the value is a column of any of `column_sources`, of which the last is the matrix."""
    per_item_of: str | None = None
    """A list of inputs. The value may be a list with one element for each of them."""


KINDS = {
    "study": KindLabels(
        "Study",
        "Which genes and pathways respond?",
        "For groups, pairs, doses, interactions and time courses. It includes quality control",
    ),
    "qc": KindLabels(
        "Quality control",
        "Is a library failed, a label swapped or a batch confounded?",
        "Checks the samples alone, with or without a sample sheet",
    ),
    "training": KindLabels(
        "Training",
        "Can new samples be predicted from mine?",
        "Trains and validates a classifier for classes, or for a trait such as age",
    ),
    "classification": KindLabels(
        "Classification", "Which class is this new sample?", "Needs a classifier from a training"
    ),
    "assessment": KindLabels(
        "Assessment",
        "Are my clusters real?",
        "Tests each split, merges the arbitrary ones, and lists markers",
    ),
    "comparison": KindLabels(
        "Comparison",
        "Which clusters of one dataset are which clusters of another?",
        "Matches the clusters of two or more datasets, and gives them common labels",
    ),
    "enrichment": KindLabels(
        "Enrichment",
        "Which pathways are in this table or list of genes?",
        "Reads the results of DESeq2, edgeR, limma, Seurat and scanpy, or a pasted list",
    ),
    "segregation": KindLabels(
        "Segregation",
        "Reproduce a GSEPD analysis of two classes",
        "Only the published method's scores. A study includes them, and tests genes too",
    ),
    "calibration": KindLabels(
        "Calibration",
        "How often is the comparison score right, on simulated clusters?",
        "Needs no files",
    ),
}

SHEET_FIELDS = ("samples", "matrix")
LABELS_HELP = "A column of the dataset, or a file of item and label. With neither, it is clustered."
# In form order. Unlisted inputs come before these fields, and unlisted options after them.
FIELDS = {
    "matrix": FieldOverrides(
        "Expression matrix",
        "Genes × samples: CSV, TSV, Excel, a GEO table, .h5ad, .loom or .rds; or a file of counts "
        "for each sample.",
    ),
    "samples": FieldOverrides(
        "Sample sheet",
        "A row for each sample, with its name and class. Not needed if the matrix's file has one.",
    ),
    "genes": FieldOverrides("Table or list of genes"),
    "background": FieldOverrides(),
    "classifier": FieldOverrides(help="One that you saved after a training, or a classifier.zip."),
    "datasets": FieldOverrides(
        help="Two or more, each of cells or other items × features: a table, .h5ad, or Cell "
        "Ranger's directory or .h5."
    ),
    "dataset": FieldOverrides(),
    "labels": FieldOverrides(
        "Clusters",
        "Columns that label the items, or files of item and label. Of several, the best resolution "
        "is recommended. With none, clusters are found for you.",
    ),
    "batch": FieldOverrides(),
    "dataset_column": FieldOverrides(primary=True, column_sources=("datasets",)),
    "a": FieldOverrides("Dataset A", primary=False),
    "labels_a": FieldOverrides("Clusters of A", LABELS_HELP, column_sources=("a",), primary=False),
    "b": FieldOverrides("Dataset B", primary=False),
    "labels_b": FieldOverrides("Clusters of B", LABELS_HELP, column_sources=("b",), primary=False),
    "by": FieldOverrides(
        "Class column", "The column that says which group each sample is in.", True, SHEET_FIELDS
    ),
    "block": FieldOverrides(
        "Pairs or batches",
        "If samples share a donor, a cell line or a batch, the column that says which.",
        True,
        SHEET_FIELDS,
    ),
    "reference": FieldOverrides("Reference class", primary=True, class_field="by"),
    "test": FieldOverrides("Test class", primary=True, class_field="by"),
    "second_factor": FieldOverrides(
        help="A column such as genotype. Gives the effect in each of its levels, and the "
        "interaction.",
        primary=True,
        column_sources=SHEET_FIELDS,
    ),
    "time": FieldOverrides(
        "Time points",
        "For a time course, the column of times. A class column is then optional.",
        True,
        SHEET_FIELDS,
    ),
    "stratify_by": FieldOverrides(
        "Cell types or tissues",
        "The column whose levels each get a study of their own.",
        True,
        ("labels", *SHEET_FIELDS),
        joins_sources=True,
    ),
    "classes": FieldOverrides(
        "Classes to train on", "With none ticked, all are used.", primary=True, class_field="by"
    ),
    "continuous": FieldOverrides("Continuous columns", column_sources=SHEET_FIELDS),
    "gene_sets": FieldOverrides(help="Built-in collections, or your own as GMT, GMX or a table."),
    "covariances": FieldOverrides(primary=True),
    "thresholds": FieldOverrides(primary=True),
    "repeats": FieldOverrides(primary=True),
    "design": FieldOverrides("Model formula"),
    "term": FieldOverrides("Terms to test"),
    "contrast": FieldOverrides("Contrasts to test"),
    "covariates": FieldOverrides(column_sources=SHEET_FIELDS),
    "categorical": FieldOverrides("Categorical columns", column_sources=SHEET_FIELDS),
    "replicate_of": FieldOverrides("Subjects", column_sources=SHEET_FIELDS),
    "exclude_samples": FieldOverrides("Samples to exclude"),
    "keep_samples": FieldOverrides("Failed samples to keep"),
    "sample_column": FieldOverrides(column_sources=SHEET_FIELDS),
    "p_column": FieldOverrides("Column of p-values"),
    "padj_column": FieldOverrides("Column of adjusted p-values"),
    "lfc": FieldOverrides("Minimum log2 fold change"),
    "max_padj": FieldOverrides("Maximum adjusted p"),
    "min_mean": FieldOverrides("Minimum mean count"),
    "max_q": FieldOverrides("Maximum q-value"),
    "min_genes": FieldOverrides("Minimum genes in a set"),
    "max_genes": FieldOverrides("Maximum genes in a set"),
    "values": FieldOverrides("Scale"),
    "k_a": FieldOverrides("Number of clusters in A"),
    "k_b": FieldOverrides("Number of clusters in B"),
    "k_joint": FieldOverrides("Number of clusters in both"),
    "control_genes": FieldOverrides(primary=False),
    "ct_values": FieldOverrides("Ct values"),
    "id_map": FieldOverrides("Table of gene IDs", primary=False),
}
# Fields whose meaning in one kind differs from that of `FIELDS`.
FIELDS_BY_KIND = {
    ("study", "labels"): FieldOverrides(
        "Labels of the cells",
        "If the cells have no types: the assignments.csv of an assessment or a comparison.",
        primary=False,
    ),
    ("training", "continuous"): FieldOverrides(
        "Continuous columns",
        "Tick the class column to predict its value, such as an age, instead of a class.",
        True,
        SHEET_FIELDS,
    ),
    ("comparison", "labels"): FieldOverrides(
        "Clusters",
        "The column that labels the items; or files of item and label, one for all datasets or "
        "one for each, in their order. With neither, clusters are found for you.",
        per_item_of="datasets",
    ),
    **{
        ("comparison", name): FieldOverrides(per_item_of="datasets")
        for name in ("names", "label_column", "organism")
    },
}
# Only for kinds that require the field; otherwise its description explains the default.
HELP_IF_REQUIRED = {
    "reference": "The baseline, such as the controls.",
    "test": "The class to set against it. Up means higher here.",
}
COLLECTIONS = {"go": "Gene Ontology", "hallmark": "MSigDB Hallmark", "reactome": "Reactome"}


def get_overrides(kind: str, name: str) -> FieldOverrides:
    """Return the overrides of the field `name` in the form of `kind`."""
    return FIELDS_BY_KIND.get((kind, name)) or FIELDS.get(name, FieldOverrides())


def format_label(name: str) -> str:
    """Format a field name as a label: `id_column` as "ID column", `layer_a` as "Layer A"."""
    text = " ".join(word.upper() if word in ("a", "b", "id") else word for word in name.split("_"))
    return text[0].upper() + text[1:]
