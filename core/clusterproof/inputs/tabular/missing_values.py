"""The strings by which R, pandas, databases and spreadsheets represent a missing value."""

from collections.abc import Collection

MISSING_VALUES = ["", "NA", "N/A", "#N/A", "n/a", "na", "NaN", "nan", "NULL", "null"]
# In a sample sheet, "null" is a genotype. `SampleSheet.read_column` empties it where it is not.
MISSING_LABELS = [marker for marker in MISSING_VALUES if marker.lower() != "null"]
# Among measurements, in any letter case. Excel displays log(0) as #NUM! and -Inf as #NAME?.
MISSING_NUMBERS = [*MISSING_VALUES, "Filtered", "Missing Value", "Missing", "No Data", "<NA>"]
MISSING_NUMBERS += ["-Inf", "-Infinity", "#NUM!", "#NAME?", "Undetermined", "No Ct", "None"]
MISSING_NUMBERS += ["ND", "N.D.", "<LOD", "< LOD", "< LLOQ", "> ULOQ"]
# A subset for columns of names, where "na" may denote sodium and "null" a genotype.
MISSING_NAMES = ["", "NA", "N/A", "n/a", "#N/A", "NaN", "nan"]
# The placeholders of annotation tools. "nan" and "na" are excluded: they are Drosophila genes.
MISSING_GENE_IDS = ["", "NA", "N/A", "#N/A", "NaN", "NULL", "null", "None"]
MISSING_GENE_IDS += ["-", "--", "---", ".", "?"]
UNCLASSIFIED_LABELS = {"unknown", "unclassified", "unassigned", "unlabelled", "unlabeled", "?", "-"}


def find_placeholders(labels: Collection[str]) -> set[str]:
    """Return the class labels that mean "not classified". Beside "+", "-" is a class."""
    placeholders = UNCLASSIFIED_LABELS - ({"-"} if "+" in labels else set())
    return {label for label in labels if label.lower() in placeholders}
