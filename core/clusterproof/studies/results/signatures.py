"""Format a study's differential genes as gene sets, to test them in another dataset."""

from collections.abc import Iterator, Mapping

import pyarrow as pa
import pyarrow.compute as pc

from clusterproof.errors import sanitize_text
from clusterproof.studies.summary import ContrastSummary, StudySummary

SIGNATURES = "differential_genes.gmt"


def format_signatures(summary: StudySummary, tables: Mapping[str, pa.Table]) -> bytes:
    """Return a GMT file with each test's differential genes, by ascending p-value.

    A signed test has the sets `DIRECTORY_up` and `DIRECTORY_down`. A test of several degrees of
    freedom has no direction, and so one set.
    """

    def iter_lines() -> Iterator[list[str]]:
        for test in summary.tests:
            genes = tables[f"{test.folder}/differential"]
            genes = genes.filter(pc.and_(genes["differential"], pc.not_equal(genes["gene"], "")))
            is_up, subsets = pc.greater(genes["log2_fold_change"], 0), {"": genes}
            if isinstance(test, ContrastSummary) or test.degrees_of_freedom == 1:
                subsets = {"_up": genes.filter(is_up), "_down": genes.filter(pc.invert(is_up))}
            for suffix, subset in subsets.items():
                description = f"Differential genes of {test.title}"
                yield [test.folder + suffix, description, *subset["gene"].unique().to_pylist()]

    return "".join("\t".join(map(sanitize_text, line)) + "\n" for line in iter_lines()).encode()
