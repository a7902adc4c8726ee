"""The parts that the pages of an assessment and of a comparison share."""

from functools import partial
from typing import Any

import pyarrow as pa

from clusterproof.report.columns import Schema, build_columns
from clusterproof.report.content import Table

MARKER_COLUMNS: Schema = {
    "gene": ("Gene", "text"),
    "dataset": ("Dataset", "text"),
    "cluster": ("Cluster", "text"),
    "log2_fold_change": ("log2 fold change", "decimal"),
    "auc": ("AUC", "decimal"),
    "fraction_in": ("In the cluster", "share"),
    "fraction_out": ("In the others", "share"),
}
NO_P_TEXT = "There are no p-values here, because the clusters were chosen on these genes."


def get_item_noun(result: dict[str, Any]) -> str:
    """Return "cells" if the job of `result` treated its items as cells, and otherwise "items"."""
    decisions = result["decisions"]
    is_expression = "scale" in decisions or result["summary"].get("rule") == "markers"
    return "cells" if decisions.get("single_cells", is_expression) else "items"


def build_marker_table(markers: pa.Table, is_wide: bool = True) -> Table:
    """Build the searchable table of all clusters' markers."""
    return Table(
        "Markers",
        partial(build_columns, markers, MARKER_COLUMNS),
        caption="The last two columns are the fractions of items with a value above 0.",
        noun="markers",
        filter_header="Cluster",
        is_wide=is_wide,
    )
