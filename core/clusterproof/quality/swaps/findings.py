"""Run the swap searches, and describe their results as findings and as `suspected_swaps`."""

from typing import Any

import pyarrow as pa

from clusterproof.errors import format_names
from clusterproof.jobs.findings import Finding
from clusterproof.numerics.arrays import Float64Array
from clusterproof.quality.cohort import Design, SheetColumn
from clusterproof.quality.swaps.blocks import BlockSwap, find_block_swap
from clusterproof.quality.swaps.classes import ClassSwap, find_class_swaps

SCHEMA = pa.schema(
    dict.fromkeys(["sample", "column", "label", "proposed_label"], pa.string())
    | {"proposal": pa.int64(), "gain": pa.float64()}
    | dict.fromkeys(["genes_as_labeled", "genes_without", "genes_relabeled"], pa.int64())
)
type Rows = list[dict[str, Any]]


def check_swaps(
    values: Float64Array, gram: Float64Array, design: Design
) -> tuple[list[Finding], pa.Table]:
    """Return a finding for each suspected swap, and a table with a row for each proposed label.

    Args:
        values: Centered log expression, fitted samples × genes.
        gram: `values @ values.T`.
        design: The samples' annotations.
    """
    findings, proposals, classes = [], [], None
    corrections: dict[int, str] = {}
    if design.classes:
        for swap in find_class_swaps(values, gram, design):
            findings.append(_describe_class_swap(swap, design, design.classes, values.shape[1]))
            proposals.append(_build_rows(swap, swap.corrections, design, design.classes))
            corrections |= swap.corrections
            classes = [corrections.get(i, label) for i, label in enumerate(design.classes.labels)]
    if design.blocks and (block_swap := find_block_swap(values, design, classes)):
        # Samples that also have the wrong class resolve the ambiguity between two exchanges.
        exchanges = [pair for pair in block_swap.exchanges if corrections.keys() & set(pair)]
        exchanges, blocks = exchanges or block_swap.exchanges, design.blocks
        findings.append(_describe_block_swap(exchanges, design, blocks))
        for a, b in exchanges:
            labels = {a: blocks.labels[b], b: blocks.labels[a]}
            proposals.append(_build_rows(block_swap, labels, design, blocks))
    rows = [row | {"proposal": i + 1} for i, proposal in enumerate(proposals) for row in proposal]
    return findings, pa.Table.from_pylist(rows, SCHEMA)


def _build_rows(
    swap: ClassSwap | BlockSwap, labels: dict[int, str], design: Design, column: SheetColumn
) -> Rows:
    evidence = {
        "column": column.name,
        "gain": round(swap.gain, 2),
        "genes_as_labeled": swap.genes_as_labeled,
        "genes_without": swap.genes_without if isinstance(swap, ClassSwap) else None,
        "genes_relabeled": swap.genes_relabeled,
    }
    return [
        {"sample": design.names[i], "label": column.labels[i], "proposed_label": label} | evidence
        for i, label in labels.items()
    ]


def _describe_class_swap(
    swap: ClassSwap, design: Design, column: SheetColumn, gene_count: int
) -> Finding:
    clauses = (
        f"{design.names[i]} is labelled {column.labels[i]} but resembles {label}"
        for i, label in swap.corrections.items()
    )
    is_single = len(swap.corrections) == 1
    message = (
        f"Suspected {'wrong label' if is_single else 'swap'}: {format_names(clauses, 6, 200)}. Of "
        f"the {gene_count:,} most expressed genes, {swap.genes_as_labeled:,} differ between "
        f"{' and '.join(swap.classes)} as labelled, {swap.genes_without:,} without "
        f"{'this sample' if is_single else 'these samples'} (option exclude_samples), and "
        f"{swap.genes_relabeled:,} if relabelled. A factor that the sheet lacks could also cause "
        "this, so no label was changed."
    )
    names = [design.names[i] for i in swap.corrections]
    return Finding(
        code="suspected_swap",
        severity="critical",
        message=message,
        samples=names,
        column=column.name,
    )


def _describe_block_swap(
    exchanges: list[tuple[int, int]], design: Design, column: SheetColumn
) -> Finding:
    pairs = ", or else ".join(f"{design.names[a]} and {design.names[b]}" for a, b in exchanges)
    blocks = " and ".join(column.labels[i] for i in exchanges[0])
    message = (
        f'Suspected swap of "{column.name}" between {blocks}: {pairs}. Each resembles the samples '
        "of the other block more than those of its own. No label was changed."
    )
    return Finding(
        code="suspected_block_swap",
        severity="critical",
        message=message,
        samples=[design.names[i] for pair in exchanges for i in pair],
        column=column.name,
    )
